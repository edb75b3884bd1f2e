"""The server with its default limits, under more than it can do, bad requests and vast bodies."""

import asyncio
import gc
import gzip
import json
import resource
import socket
import time
from collections import defaultdict, deque
from functools import partial

import numpy as np
import psutil
import uvloop

from benchmarks import servers
from benchmarks.common import CLIENT_CORE, heading, row
from benchmarks.workloads import workload

SECONDS, MB = 20, 1 << 20
HEALTH, HEALTH_RATE = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n", 50
ROUNDS, ROUND_SECONDS, CONNECTIONS = 3, 2, 32


def head(ask, length, *fields):
    lines = [f"POST {ask.path} HTTP/1.1", "Host: localhost", f"Content-Type: {ask.kind}", *fields]
    return "\r\n".join([*lines, *[f"Content-Length: {length}"] * bool(length), "", ""]).encode()


class Pool:
    """Connections that the server has already accepted, so that no time includes opening one."""

    def __init__(self, port):
        self._port, self._idle = port, deque()

    async def fill(self, count):
        for _ in range(count):
            self._idle.append(await self._open())

    async def exchange(self, request):
        """The reply's status and body, and the seconds that it took."""
        # The longest idle one, since the server may still be reading past a refused body.
        connection = self._idle.popleft() if self._idle else await self._open()
        began = time.perf_counter()
        status, body = await self._ask(*connection, request)
        self._idle.append(connection)
        return status, body, time.perf_counter() - began

    def close(self):
        for _, writer in self._idle:
            writer.close()

    async def _open(self):
        connection = await asyncio.open_connection("127.0.0.1", self._port)
        await self._ask(*connection, HEALTH)
        return connection

    @staticmethod
    async def _ask(reader, writer, request):
        writer.write(request)
        fields = (await reader.readuntil(b"\r\n\r\n")).lower().split()
        length = int(fields[fields.index(b"content-length:") + 1])
        return int(fields[1]), await reader.readexactly(length)


async def steadily(rate, act):
    """Start `act` at this rate, whatever becomes of it. Gives how late each start was."""
    start, delays = time.perf_counter(), []
    async with asyncio.TaskGroup() as tasks:
        for number in range(int(rate * SECONDS)):
            due = start + number / rate
            await asyncio.sleep(due - time.perf_counter())
            delays.append(max(0, time.perf_counter() - due))
            tasks.create_task(act())
    return delays


async def flood(server, work, rate):
    """The seconds of each reply, by kind; how many answers came in time; the server's sizes."""
    request = head(work.ask, len(work.ask.body)) + work.ask.body
    process, callers, probes = psutil.Process(server.pid), Pool(server.port), Pool(server.port)
    times, answers, sizes = defaultdict(list), [], []

    async def predict():
        status, body, seconds = await callers.exchange(request)
        times[{200: "An answer", 429: "A refusal"}[status]].append(seconds)
        if status == 200:
            answers.append((time.perf_counter(), body))

    async def probe():
        status, _, seconds = await probes.exchange(HEALTH)
        assert status == 200, status
        times["`/healthz`"].append(seconds)
        sizes.append(process.memory_info().rss / 1e6)

    # Enough for a full queue, and for a second in which the server answers nothing.
    await callers.fill(int(2 * rate))
    await probes.fill(HEALTH_RATE)
    end = time.perf_counter() + SECONDS
    delays, _ = await asyncio.gather(steadily(rate, predict), steadily(HEALTH_RATE, probe))
    assert max(delays) < 1, "the client could not keep up"
    times["The client's own delay"] = delays
    callers.close()
    probes.close()
    for _, body in answers:
        assert abs(json.loads(body)["predictions"][0][0] / work.first_number - 1) < 1e-3
    return times, sum(when < end for when, _ in answers), sizes


def tenfold():
    work = workload("mobilenetv2")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with servers.running(servers.hornbill(work.path, *work.flags), work.ask) as server:
        peak = max(servers.wrk(server, work.ask, n, 4, work.first_number)[1] for n in (1, 8, 32))
        gc.disable()  # Its pauses would count as the server's.
        with servers.on_cores(CLIENT_CORE):
            times, answered, sizes = uvloop.run(flood(server, work, 10 * peak))
        gc.enable()
    goodput, middle = answered / SECONDS, len(sizes) // 2
    heading("overload", "At ten times capacity", "Measured")
    row("Peak, answers/s", f"{peak:.0f}")
    row("Goodput, answers/s", f"{goodput:.0f}, or {goodput / peak:.0%}")
    for kind in ("An answer", "A refusal", "`/healthz`", "The client's own delay"):
        median, slow = np.percentile(times[kind], [50, 99]) * 1000
        row(f"{kind}, median and p99, ms", f"{median:,.1f} and {slow:,.1f}")
    row("Peak MB in each half", f"{max(sizes[:middle]):.0f} and {max(sizes[middle:]):.0f}")


def bad_requests():
    """By model and kind, a thousand bodies. They differ, so remembering a refusal cannot help."""
    rows = np.random.default_rng(1).normal(size=(1000, 30)).astype("f4").tolist()

    def bodies(instances):
        return [json.dumps({"instances": [instance]}).encode() for instance in instances]

    too_large = bodies([50_000 + n, 500] for n in range(1000))
    return {
        "ranker": {"An id outside its table": too_large},
        "crossed_ranker": {"One that only the engine can refuse": too_large},
        "mlp": {
            "A wrong shape": bodies(values[1:] for values in rows),
            "Broken JSON": [body[:-3] for body in bodies(rows)],
        },
    }


def with_bad_requests():
    heading("bad", "Bad request", "Model", "Answers/s", "With a tenth bad", "Share")
    for model, kinds in bad_requests().items():
        work = workload(model)
        with servers.running(servers.hornbill(work.path), work.ask) as server:
            # The first refusal may start TensorFlow, which is not timed.
            for bodies in kinds.values():
                assert server.post(work.ask._replace(body=bodies[0])).status_code == 400
            load = partial(
                servers.wrk, server, work.ask, CONNECTIONS, ROUND_SECONDS, work.first_number
            )
            rounds = [[load(bad)[1] for bad in [(), *kinds.values()]] for _ in range(ROUNDS)]
        clean, *rates = np.median(rounds, axis=0)
        for kind, rate in zip(kinds, rates, strict=True):
            row(kind, model, f"{clean:,.0f}", f"{rate:,.0f}", f"{rate / clean:.0%}")


def refusal_seconds(server, pieces):
    """Until the status comes. Like curl, it stops sending then."""
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        began = time.perf_counter()
        for piece in pieces:
            connection.sendall(piece)
            if servers.is_readable(connection):
                break
        return connection.recv(12)[9:].decode(), time.perf_counter() - began


def vast_bodies():
    work = workload("mlp")
    ask, blank = work.ask, b" " * MB
    bomb, deep = gzip.compress(blank) * 2048, b'{"instances": ' + b"[" * 100_000
    chunk = b"%x\r\n%b\r\n" % (MB, blank)
    cases = {
        "2 GB": [head(ask, 2048 * MB), *[blank] * 2048],
        "2 GB, chunked": [head(ask, None, "Transfer-Encoding: chunked"), *[chunk] * 2048],
        "2 GB of gzip in 2 MB": [head(ask, len(bomb), "Content-Encoding: gzip"), bomb],
        "JSON nested 100,000 deep": [head(ask, len(deep)), deep],
    }
    heading("vast", "Body", "Status", "Seconds")
    with servers.running(servers.hornbill(work.path), ask) as server, servers.on_cores(CLIENT_CORE):
        process = psutil.Process(server.pid)
        process.rlimit(resource.RLIMIT_DATA, [process.memory_info().data + 300 * MB] * 2)
        for label, pieces in cases.items():
            status, seconds = refusal_seconds(server, pieces)
            row(label, status, f"{seconds:.3f}")
        work.check(server.post(ask))


def main():
    tenfold()
    with_bad_requests()
    vast_bodies()
