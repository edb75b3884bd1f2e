"""A new process that loads the mlp and predicts once, against the same in Keras."""

import subprocess
import sys
import time

import numpy as np

from benchmarks.common import against, heading, model_paths, row

KERAS = "import keras; keras.models.load_model(sys.argv[1]).predict(x, verbose=0)"
HORNBILL = "import hornbill; hornbill.load(sys.argv[1]).predict(x)"
# The kernel's own count of peak memory. `ru_maxrss` would include that of the parent.
FRAME = """
import sys, numpy
x = numpy.ones((1, 30), "float32")
{}
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def seconds_and_megabytes(program, path):
    start = time.perf_counter()
    command = [sys.executable, "-c", FRAME.format(program), path]
    done = subprocess.run(command, capture_output=True, check=True)
    return time.perf_counter() - start, int(done.stdout) / 1000


def main():
    (path,) = model_paths("mlp")
    seconds_and_megabytes(HORNBILL, path)  # fills the cache
    runs = [[seconds_and_megabytes(each, path) for each in (KERAS, HORNBILL)] for _ in range(5)]
    heading("startup", "", "Keras", "Hornbill", "Ratio", "Target")
    for label, theirs, ours in zip(("Seconds", "Peak MB"), *np.median(runs, axis=0), strict=True):
        row(label, f"{theirs:.3g}", f"{ours:.3g}", *against(theirs / ours, 4))
