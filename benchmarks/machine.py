"""What the figures were measured on."""

import platform
from importlib.metadata import version
from pathlib import Path

from benchmarks.common import CORES, heading, row

PACKAGES = [
    "tensorflow",
    "keras",
    "onnxruntime",
    "openvino",
    "grpcio",
    "flask",
    "fastapi",
    "litserve",
    "mosec",
]
VECTORS = {"avx2": "AVX2", "avx512f": "AVX-512", "avx512_vnni": "VNNI", "avx_vnni": "AVX-VNNI"}


def main():
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    facts = {key.strip(): value.strip() for key, _, value in lines}
    vectors = [name for flag, name in VECTORS.items() if flag in facts.get("flags", "").split()]
    processor = [facts.get("model name", platform.machine()), f"{len(CORES)} cores", *vectors]
    software = [f"Python {platform.python_version()}", *(f"{p} {version(p)}" for p in PACKAGES)]
    heading("machine", "Processor", "Software")
    row(", ".join(processor), ", ".join(software))
