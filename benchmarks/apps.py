"""Raw text to a label, and a raw row to its scores, against the same app on FastAPI."""

import json
import signal
from collections import defaultdict
from contextlib import ExitStack

import numpy as np

from benchmarks import app_files, peers, servers
from benchmarks.common import heading, ratio, row

OURS, THEIRS = "Hornbill", "FastAPI"
APPS = {"text": app_files.texts, "table": app_files.rows}
ROUTES = {THEIRS: peers.ROUTE, OURS: "/v1/models/model:predict"}
COMPARED = 100
ROUNDS, SECONDS, CONNECTIONS = 3, 1, 32


def request(name, instance):
    body = json.dumps({"instances": [instance]}).encode()
    return servers.Ask(ROUTES[name], "application/json", body)


def agreed_scores(running, instance):
    """FastAPI's scores, once Hornbill has given the same ones, and the same label."""
    theirs, ours = (
        running[name].post(request(name, instance)).raise_for_status().json()["predictions"][0]
        for name in (THEIRS, OURS)
    )
    if isinstance(theirs, dict):
        np.testing.assert_equal(ours["classes"], theirs["classes"])
        theirs, ours = theirs["scores"], ours["scores"]
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5)
    return theirs


def compare(app):
    """By server, the median milliseconds with one connection, and answers a second with many."""
    instances, rounds = APPS[app](COMPARED, seed=2), defaultdict(list)
    timed = sorted(instances, key=lambda instance: len(str(instance)))[COMPARED // 2]
    commands = {
        OURS: servers.hornbill(app_files.options_file(app)),
        THEIRS: ["-m", "benchmarks.peers.whole_apps", app, "{port}"],
    }
    with ExitStack() as stack:
        running = {
            name: stack.enter_context(servers.running(command, request(name, timed)))
            for name, command in commands.items()
        }
        for instance in instances:
            agreed_scores(running, instance)
        first_number = agreed_scores(running, timed)[0]
        for server in running.values():
            server.send(signal.SIGSTOP)
        for _ in range(ROUNDS):
            for name, server in running.items():
                with server.awake():
                    rounds[name].append(measure(server, request(name, timed), first_number))
    return {name: np.median(figures, axis=0) for name, figures in rounds.items()}


def measure(server, ask, first_number):
    server.post(ask)  # Waking up is not timed.
    latency, _ = servers.wrk(server, ask, 1, SECONDS, first_number)
    _, rate = servers.wrk(server, ask, CONNECTIONS, SECONDS * 2, first_number)
    server.post(ask)  # It finishes what `wrk` left behind.
    return latency, rate


def main():
    results = {app: compare(app) for app in APPS}
    heading("apps", "App", "Measure", THEIRS, OURS, "Ratio")
    for app, result in results.items():
        (their_ms, their_rate), (ms, rate) = result[THEIRS], result[OURS]
        times, rates = (f"{their_ms:.3g}", f"{ms:.3g}"), (f"{their_rate:,.0f}", f"{rate:,.0f}")
        row(app, "Median ms, 1 connection", *times, ratio(their_ms, ms))
        row(app, f"Requests/s, {CONNECTIONS} connections", *rates, ratio(rate, their_rate))
