"""Hornbill's server with its default settings, against its peers and against no server at all."""

import signal
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

import hornbill
from benchmarks import chart, peers, servers
from benchmarks.common import CORES, heading, ratio, row
from benchmarks.memory import megabytes
from benchmarks.predict import median_call
from benchmarks.workloads import workload, write_onnx

OURS, BARE, SAME_ENGINE = "Hornbill", "The engine alone", "mosec on ONNX Runtime"
SERVERS = [*peers.PEERS, OURS]
ON_TENSORFLOW = [name for name in peers.PEERS if name != SAME_ENGINE]
# By model, how long one round of a rate lasts. Pictures come so slowly that they need longer.
SECONDS = {"mlp": 2, "lstm": 2, "mobilenetv2": 4}
MODELS = list(SECONDS)
ROUNDS, CONNECTIONS = 3, 32


class Speed(NamedTuple):
    latency: float
    """Milliseconds, with one connection."""
    rate: float
    """Answers a second, with many."""


def best(speeds):
    """The lowest latency and the highest rate, which may come from different servers."""
    latencies, rates = zip(*speeds, strict=True)
    return Speed(min(latencies), max(rates))


def request(name, work):
    if name == OURS:
        return work.ask
    if name == "LitServe" and work.ask.kind == "image/jpeg":
        return servers.Ask(peers.ROUTE, "application/json", peers.as_base64(work.ask.body))
    return work.ask._replace(path=peers.ROUTE)


def setups(name, work):
    """Python's arguments for each way in which this server is tried."""
    if name == OURS:
        return [servers.hornbill(work.path, *work.flags)]
    arguments = ["-m", "benchmarks.peers", name, work.path, "{port}"]
    if name.startswith("mosec"):
        return [[*arguments, rows] for rows in peers.BATCH_SIZES[work.path.stem]]
    return [arguments]


@contextmanager
def warmed_up(arguments, ask, work):
    with servers.running(arguments, ask) as server:
        work.check(server.first_answer)
        servers.wrk(server, ask, CONNECTIONS // 4, 1, work.first_number)
        work.check(server.post(ask))
        yield server


def measure(server, ask, work):
    load = partial(servers.wrk, server, ask, first_number=work.first_number)
    server.post(ask)  # Waking up is not timed.
    latency, _ = load(1, 1)
    _, rate = load(CONNECTIONS, SECONDS[work.path.stem])
    work.check(server.post(ask))
    return Speed(latency, rate)


def bare(model):
    """A loop of `predict` on arrays: no HTTP, JSON or JPEG."""
    [x] = model.signature().example().values()
    one, many = (median_call(partial(model.predict, x.repeat(n, 0))) for n in (1, CONNECTIONS))
    return Speed(one * 1000, CONNECTIONS / many)


def compare(work):
    """By server, the medians of its best setup."""
    write_onnx(work.path)
    running, rounds, medians = [], defaultdict(list), defaultdict(list)
    with ExitStack() as stack:
        model = stack.enter_context(hornbill.load(work.path))
        for name in SERVERS:
            for arguments in setups(name, work):
                server = stack.enter_context(warmed_up(arguments, request(name, work), work))
                server.send(signal.SIGSTOP)
                running.append((name, server))
        for _ in range(ROUNDS):
            for name, server in running:
                with server.awake():
                    rounds[name, server.port].append(measure(server, request(name, work), work))
            rounds[BARE, None].append(bare(model))
    for (name, _), speeds in rounds.items():
        medians[name].append(np.median(speeds, axis=0))
    return {name: best(speeds) for name, speeds in medians.items()}


def one_core():
    results = {model: compare(workload(model)) for model in MODELS}
    speeds = {name: [results[model][name] for model in MODELS] for name in [*SERVERS, BARE]}
    rivals = {
        "the best on TensorFlow": [best(map(r.get, ON_TENSORFLOW)) for r in results.values()],
        SAME_ENGINE: speeds[SAME_ENGINE],
    }
    pairs = {name: list(zip(speeds[OURS], theirs, strict=True)) for name, theirs in rivals.items()}
    heading("latency", "Median ms, 1 connection", *MODELS)
    for name, each in speeds.items():
        row(name, *(_figure(speed.latency) for speed in each))
    for name, each in pairs.items():
        row(f"Against {name}", *(ratio(theirs.latency, ours.latency) for ours, theirs in each))
    heading("rate", f"Requests/s, {CONNECTIONS} connections", *MODELS)
    for name, each in speeds.items():
        row(name, *(_figure(speed.rate) for speed in each))
    for name, each in pairs.items():
        row(f"Against {name}", *(ratio(ours.rate, theirs.rate) for ours, theirs in each))
    chart.draw(results, SERVERS, OURS)


def rates_on_one_and_two(work):
    """The same command twice: Hornbill sizes its workers and threads to the cores that it finds."""
    both = CORES[-2:]
    load = partial(
        servers.wrk,
        ask=work.ask,
        connections=2 * CONNECTIONS,
        seconds=SECONDS[work.path.stem],
        first_number=work.first_number,
    )

    def rate(server, **where):
        _, answers = load(server, **where)
        work.check(server.post(work.ask))
        return answers

    with ExitStack() as stack:
        one = stack.enter_context(warmed_up(*setups(OURS, work), work.ask, work))
        with servers.on_cores(both):
            two = stack.enter_context(warmed_up(*setups(OURS, work), work.ask, work))
        return np.median([(rate(one), rate(two, cores=both)) for _ in range(ROUNDS)], axis=0)


def two_cores():
    one, two = np.transpose([rates_on_one_and_two(workload(model)) for model in MODELS])
    heading("two-cores", f"Requests/s, {2 * CONNECTIONS} connections", *MODELS)
    row("One worker, one core", *map(_figure, one))
    row("Two workers, two cores", *map(_figure, two))
    row("Ratio", *map(ratio, two, one))


def footprint():
    """Each server alone on the machine, so that none shares another's pages."""
    work, rounds = workload("mlp"), defaultdict(list)
    for _ in range(ROUNDS):
        for name in ["FastAPI", "mosec", OURS]:
            with servers.running(setups(name, work)[-1], request(name, work)) as server:
                servers.wrk(server, request(name, work), CONNECTIONS, 1, work.first_number)
                rounds[name].append((server.start_seconds, megabytes(server.pid)))
    heading("footprint", "Server", "Seconds to the first answer", "MB")
    for name, figures in rounds.items():
        seconds, size = np.median(figures, axis=0)
        row(name, f"{seconds:.2f}", f"{size:,.0f}")


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def main():
    one_core()
    two_cores()
    footprint()
