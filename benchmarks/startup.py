"""A new process that loads a model and predicts once, against the same in Keras."""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np

from benchmarks.common import CORES, against, heading, model_paths, row

KERAS = "import keras; keras.models.load_model(sys.argv[1]).predict(x, verbose=0)"
# Without the optional packages that Hornbill's worker keeps Keras from importing.
LEAN = "sys.modules.update(dict.fromkeys(['matplotlib', 'pandas', 'scipy', 'sklearn'])); " + KERAS
HORNBILL = "import hornbill; hornbill.load(sys.argv[1]).predict(x)"
# The kernel's own count of peak memory. `ru_maxrss` would include that of the parent.
FRAME = """
import sys, numpy
x = numpy.ones({shape}, "float32")
{program}
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
SHAPES = {"mlp": (1, 30), "mobilenetv2": (1, 224, 224, 3)}


def seconds_and_megabytes(program, path, **environment):
    start = time.perf_counter()
    command = [sys.executable, "-c", FRAME.format(program=program, shape=SHAPES[path.stem]), path]
    done = subprocess.run(command, capture_output=True, check=True, env=os.environ | environment)
    return time.perf_counter() - start, int(done.stdout) / 1000


def first_load_seconds(path):
    with tempfile.TemporaryDirectory() as empty:
        return seconds_and_megabytes(HORNBILL, path, HORNBILL_CACHE=empty)[0]


def main():
    cached()
    os.sched_setaffinity(0, CORES)
    first_loads()


def first_loads():
    heading("first-load", "", "Keras, s", "Hornbill, s", "Times as long", "Target")
    for path in model_paths(*SHAPES):
        runs = [(seconds_and_megabytes(LEAN, path)[0], first_load_seconds(path)) for _ in range(3)]
        theirs, ours = np.median(runs, axis=0)
        target = f"at most 4x{'' if ours <= 4 * theirs else ', missed'}"
        row(path.stem, f"{theirs:.3g}", f"{ours:.3g}", f"{ours / theirs:.2f}x", target)


def cached():
    (path,) = model_paths("mlp")
    seconds_and_megabytes(HORNBILL, path)  # fills the cache
    runs = [[seconds_and_megabytes(each, path) for each in (KERAS, HORNBILL)] for _ in range(5)]
    heading("startup", "", "Keras", "Hornbill", "Ratio", "Target")
    for label, theirs, ours in zip(("Seconds", "Peak MB"), *np.median(runs, axis=0), strict=True):
        row(label, f"{theirs:.3g}", f"{ours:.3g}", *against(theirs / ours, 4))
