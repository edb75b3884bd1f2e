"""A new process that loads a model and predicts once, against the same in Keras."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil

from benchmarks import servers
from benchmarks.common import CORES, heading, model_paths, ratio, row
from benchmarks.memory import megabytes
from benchmarks.workloads import workload

KERAS = "import keras; keras.models.load_model(sys.argv[1]).predict(x, verbose=0)"
# Without the optional packages that Hornbill's subprocess keeps Keras from importing.
LEAN = "sys.modules.update(dict.fromkeys(['matplotlib', 'pandas', 'scipy', 'sklearn'])); " + KERAS
HORNBILL = "import hornbill; hornbill.load(sys.argv[1]).predict(x)"
# The default is a thread for each core, so this is another count.
MORE_THREADS = f"import hornbill; hornbill.load(sys.argv[1], threads={len(CORES) + 1}).predict(x)"
# The kernel's own count of peak memory. `ru_maxrss` would include that of the parent.
FRAME = """
import sys, numpy
x = numpy.ones({shape}, "float32")
{program}
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
SHAPES = {"mlp": (1, 30), "mobilenetv2": (1, 224, 224, 3), "large": (1, 8)}
ROUNDS = 3


def command(program, path):
    return [sys.executable, "-c", FRAME.format(program=program, shape=SHAPES[path.stem]), path]


def seconds_and_megabytes(program, path):
    start = time.perf_counter()
    done = subprocess.run(command(program, path), capture_output=True, check=True)
    return time.perf_counter() - start, int(done.stdout) / 1000


def peak_megabytes(program, path):
    """The most memory that the program and its subprocesses held together."""
    peak, quiet = 0, subprocess.DEVNULL
    with subprocess.Popen(command(program, path), stdout=quiet, stderr=quiet) as process:
        while process.poll() is None:
            with suppress(psutil.Error):  # a subprocess has just ended
                peak = max(peak, megabytes(process.pid))
            time.sleep(0.02)
    if process.returncode:
        sys.exit(f"This failed for {path.name}: {program}")
    return peak


@contextmanager
def empty_cache():
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        patch.dict(os.environ, HORNBILL_CACHE=folder),
    ):
        yield Path(folder)


def main():
    cached()
    os.sched_setaffinity(0, CORES)
    first_loads()
    large()


def cached():
    (path,) = model_paths("mlp")
    seconds_and_megabytes(HORNBILL, path)  # fills the cache
    runs = [[seconds_and_megabytes(each, path) for each in (KERAS, HORNBILL)] for _ in range(5)]
    heading("startup", "", "Keras", "Hornbill", "Ratio")
    for label, theirs, ours in zip(("Seconds", "Peak MB"), *np.median(runs, axis=0), strict=True):
        row(label, f"{theirs:.3g}", f"{ours:.3g}", ratio(theirs, ours))


def first_loads():
    heading("first-load", "", "Keras, s", "Hornbill, s", "Times as long")
    for path in model_paths("mlp", "mobilenetv2"):
        rounds = [one_round(path) for _ in range(ROUNDS)]
        theirs, *figures = np.median(rounds, axis=0)
        labels = "first load", "another thread count", "a cold server's first answer"
        for label, ours in zip(labels, figures, strict=True):
            row(f"{path.stem}, {label}", f"{theirs:.3g}", f"{ours:.3g}", ratio(ours, theirs))


def one_round(path):
    """Seconds for Keras, a first load, a load with another thread count, and a cold server."""
    work = workload(path.stem)
    with empty_cache():
        times = [seconds_and_megabytes(each, path)[0] for each in (LEAN, HORNBILL, MORE_THREADS)]
    # It runs until the swap, so that its first load is not still working during the next round.
    with empty_cache(), servers.running(servers.hornbill(path, *work.flags), work.ask) as server:
        work.check(server.first_answer)
    return *times, server.start_seconds


def large():
    (path,) = model_paths("large")
    heading("large", "MB", "Keras", "Hornbill")
    theirs = peak_megabytes(LEAN, path)
    with empty_cache() as cache:
        ours = peak_megabytes(HORNBILL, path)
        size = sum(file.stat().st_size for file in cache.rglob("*")) / 1e6
    row("Peak memory", f"{theirs:,.0f}", f"{ours:,.0f}")
    row("The cache", "", f"{size:,.0f}")
