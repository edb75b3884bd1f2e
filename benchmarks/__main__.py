"""usage: python -m benchmarks [NAME ...]     (Linux, on an otherwise idle machine)"""

import importlib
import os
import sys

from benchmarks.common import FOLDER
from hornbill import telemetry

NAMES = ("startup", "predict", "parse", "live", "memory")

telemetry.switch_off()
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
os.environ["HORNBILL_CACHE"] = str(FOLDER / "cache")
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
for name in sys.argv[1:] or NAMES:
    importlib.import_module(f"benchmarks.{name}").main()
