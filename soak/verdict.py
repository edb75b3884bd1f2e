"""What a run has shown, and whether that passes."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

TREE = "all processes"
_MEMORY_SPREAD = 0.05


@dataclass
class Kill:
    """The end of a server worker, and how many connections it held, by transport."""

    stopped: float
    gone: float
    connections: dict[str, int]
    replaced: float = 0


class Loss(NamedTuple):
    """A request whose connection broke, at some moment since its client's previous request."""

    transport: str
    since: float
    noticed: float


class Line(NamedTuple):
    what: str
    figure: str
    passed: bool = True


def unexplained(losses, kills):
    """A kill explains one loss, at that moment, for each connection that the worker held."""
    left = [Counter(kill.connections) for kill in kills]
    count = 0
    for loss in losses:
        for kill, held in zip(kills, left, strict=True):
            if held[loss.transport] and loss.since <= kill.gone and loss.noticed >= kill.stopped:
                held[loss.transport] -= 1
                break
        else:
            count += 1
    return count


def judge(counts, losses, kills, memory):
    """`memory` holds, for each moment of the second half, the bytes of each thing measured."""
    stray = unexplained(losses, kills)
    lines = [
        Line("right answers", f"{counts['right']:,}", counts["right"] > 0),
        Line("bad requests refused", f"{counts['refused']:,}", counts["refused"] > 0),
        Line("requests abandoned by the client", f"{counts['abandoned']:,}"),
        Line("lost inside a killed server worker", f"{len(losses) - stray:,}"),
        Line("other failures", f"{counts['failed'] + stray:,}", not counts["failed"] + stray),
        Line("wrong", f"{counts['wrong']:,}", not counts["wrong"]),
        Line("hung", f"{counts['hung']:,}", not counts["hung"]),
    ]
    for name in memory[0]:
        sizes = [sample[name] / 1e6 for sample in memory]
        spread = max(sizes) / min(sizes) - 1
        figure = f"{min(sizes):.0f} to {max(sizes):.0f} MB, {spread:.1%}"
        lines.append(Line(f"memory, {name}", figure, len(sizes) > 1 and spread <= _MEMORY_SPREAD))
    return lines
