"""This machine's processor, usable cores and memory."""

import ctypes
import math
import os
import platform
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
_LARGE_BUFFER_BYTES = 16 << 20


def usable_cores(cgroup: Path = _CGROUP) -> int:
    """The cores that this process may use, under its affinity and its container's quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = " ".join((cgroup / name).read_text() for name in files).split()
            if int(quota) > 0:
                cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def reuse_large_buffers() -> None:
    """Have glibc keep freed buffers of a picture's size, and not fault new pages in for each.

    It keeps those smaller than the largest that the process has freed, so this frees a large one,
    whose pages are never touched.
    """
    bytes(_LARGE_BUFFER_BYTES)


def return_freed_memory() -> None:
    """Give freed memory back to the system. glibc would otherwise keep a closed model's."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


@cache
def processor() -> str:
    """The processor's model and features. Engine files made for one may be wrong on another."""
    with suppress(OSError):
        first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
        wanted = ("model name", "flags", "Features", "CPU part")
        return "\n".join(line for line in first.splitlines() if line.startswith(wanted))
    return f"{platform.machine()} {platform.processor()}"
