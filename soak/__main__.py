"""usage: python -m soak [--minutes 20] [--rate N]     (Linux)"""

import argparse
import math
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from threading import Event

from soak.client import Client
from soak.models import FAST, HEAVY, TEXT
from soak.server import Server
from soak.verdict import Line, judge
from soak.wires import HUNG_SECONDS, WIRES

_CLIENTS = 32
# The first round pays for first loads, and the second half needs two samples of memory.
_LEAST_ROUNDS = 3
_CALM_SECONDS = 1


def main():
    parser = argparse.ArgumentParser(prog="python -m soak")
    parser.add_argument("--minutes", type=float, default=20, help="of load; the last round ends")
    parser.add_argument("--rate", type=float, default=math.inf, help="most requests a second")
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix="hornbill-soak-") as folder,
        Server(Path(folder)) as server,
    ):
        passed = False
        try:
            server.wait_until_ready()
            lines = soak(server, args.minutes * 60, args.rate)
            passed = all(line.passed for line in lines)
        finally:
            if not passed:
                print("The end of the server's log:", server.log[-4000:], sep="\n", file=sys.stderr)
    for line in lines:
        print(f"{line.what:<38}{line.figure:>26}{'' if line.passed else '  FAILED'}")
    return 0 if passed else 1


def soak(server, seconds, rate):
    stop = Event()
    clients = [
        Client(seed, WIRES[seed % len(WIRES)], server, _CLIENTS / rate, stop)
        for seed in range(_CLIENTS)
    ]
    for client in clients:
        client.start()
    started, samples = time.monotonic(), []
    try:
        while len(samples) < _LEAST_ROUNDS or time.monotonic() < started + seconds:
            one_round(server)
            samples.append((time.monotonic() - started, server.memory()))
            sizes = ", ".join(f"{size / 1e6:.0f}" for size in samples[-1][1].values())
            done = sum(client.counts.copy().total() for client in clients)
            print(f"{samples[-1][0]:5.0f} s: {done:,} requests; {sizes} MB", file=sys.stderr)
    finally:
        stop.set()
        deadline = time.monotonic() + HUNG_SECONDS + 5
        for client in clients:
            client.join(deadline - time.monotonic())
            for problem in client.problems:
                print(problem, file=sys.stderr)
    counts = sum((client.counts for client in clients), Counter())
    counts["hung"] += sum(client.is_alive() for client in clients)
    losses = [loss for client in clients for loss in client.losses]
    took = samples[-1][0]
    # In a short run the first round, with its first loads, may itself last into the second half.
    second_half = [sizes for when, sizes in samples[1:-2] if when >= took / 2]
    second_half += [sizes for _, sizes in samples[-2:]]
    return [
        Line(f"{_CLIENTS} clients for", f"{took / 60:.1f} minutes"),
        *(Line(fault, str(count)) for fault, count in server.faults.items()),
        Line(
            "slowest new server worker",
            f"{max(k.replaced - k.stopped for k in server.kills):.1f} s",
        ),
        Line("slowest reply", f"{max(client.slowest for client in clients):.1f} s"),
        *judge(counts, losses, server.kills, second_half),
    ]


def one_round(server):
    """Each ends with the same processes at the same age, so that their memory can be compared."""
    for fault in (
        lambda: server.swap(FAST),
        lambda: server.swap(TEXT),
        lambda: server.swap(HEAVY),
        server.kill_tensorflow,
        server.kill_server_worker,
    ):
        fault()
        time.sleep(_CALM_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
