"""What the benchmarks share: their models, their folder, and how a result is printed."""

import os
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "build" / "benchmarks"
CORES = [int(core) for core in os.environ.get("BENCHMARK_CORES", "0").split(",")]
# A benchmark, and whatever it starts, is on the last core. Clients go to the first.
CLIENT_CORE = CORES[:1]
WORDS = [f"word{number}" for number in range(10_000)]
USERS = list(range(10**10, 10**10 + 7000, 7))


def model_paths(*names):
    """The saved models of `benchmarks.models`, made on first use."""
    paths = [FOLDER / f"{name}.keras" for name in names]
    if missing := [path for path in paths if not path.exists()]:
        FOLDER.mkdir(parents=True, exist_ok=True)
        subprocess.run([sys.executable, "-m", "benchmarks.models", *missing], check=True)
    return paths


def heading(name, *columns):
    """Start the table that stands under this name in the performance page."""
    print(f"\n<!-- {name} -->\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def ratio(figure, baseline):
    return f"{figure / baseline:.2f}x"
