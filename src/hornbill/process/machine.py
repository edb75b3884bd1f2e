"""This machine's processor, usable cores and memory."""

import ctypes
import math
import os
import platform
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

_CGROUP, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_LARGE_BUFFER_BYTES = 16 << 20


def usable_cores(cgroup: Path = _CGROUP, membership: Path = _MEMBERSHIP) -> int:
    """The cores that this process may use, under its affinity and a container's or unit's quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    # A container sees its own group at the top. A systemd unit's is further down, and each
    # group above it may have a quota too.
    own = Path()
    with suppress(OSError):
        own = Path(membership.read_text().partition("0::/")[2].partition("\n")[0])
    quotas = [[group / "cpu.max"] for group in (own, *own.parents)]
    for files in (*quotas, [Path("cpu/cpu.cfs_quota_us"), Path("cpu/cpu.cfs_period_us")]):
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
