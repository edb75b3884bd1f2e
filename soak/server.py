"""The server under test, its processes, and the faults that are done to it."""

import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress

import psutil
import urllib3

from soak.models import HEAVY, NAMES, ON_TENSORFLOW, WIDTH, source
from soak.verdict import TREE, Kill
from tests.server.running import HORNBILL, free_port
from tests.support import is_gone, wait_until

_START_SECONDS = 600


class Server:
    def __init__(self, folder):
        self.folder, self.ports = folder, {"REST": free_port(), "gRPC": free_port()}
        self.published, self.available = Counter(), Counter()
        """By model: the last version that was put in place, and the last that was seen serving."""
        self.kills, self.faults = [], Counter()
        self._seen, self._spared = set(), {}

    def __enter__(self):
        quiet = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3"}
        subprocess.run([sys.executable, "-m", "soak.models", self.folder], env=quiet, check=True)
        for name in NAMES:
            self._publish(name)
        flags = [f"--rest_api_port={self.ports['REST']}", f"--port={self.ports['gRPC']}"]
        with (self.folder / "log").open("w") as log:
            self._process = psutil.Popen(
                [*HORNBILL, "serve", self.folder / "served", "--workers=2", *flags],
                stdout=log,
                stderr=log,
                env={**os.environ, "HORNBILL_CACHE": str(self.folder / "cache")},
            )
        return self

    def __exit__(self, *_):
        family = self._family()
        self._process.terminate()
        for process in psutil.wait_procs(family, 30)[1]:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def wait_until_ready(self):
        wait_until(lambda: "Ready" in self.log or self._process.poll() is not None, _START_SECONDS)
        assert "Ready" in self.log, "The server did not start."
        engines = wait_until(self._final_engines, _START_SECONDS)
        assert engines.keys() == set(NAMES), "A model did not load."
        for name, engine in engines.items():
            assert (engine == "tensorflow") == (name in ON_TENSORFLOW), engines
        self.available.update(NAMES)
        self._settle()

    def swap(self, name):
        before = self._tensorflows()
        version = self._publish(name)
        unloaded = f"Unloaded version {version - 1} of {name!r}"
        wait_until(lambda: unloaded in self.log, _START_SECONDS)
        self.available[name] = version
        shutil.rmtree(self.folder / "served" / name / str(version - 1))
        self._settle()
        self.faults["version swaps"] += 1
        if name == HEAVY and not self._spared:
            [tensorflow] = before & self._tensorflows()
            self._spared = {
                "supervisor": self._process,
                "spared server worker": self._worker(0),
                "spared TensorFlow worker": tensorflow,
            }

    def kill_server_worker(self):
        """It is stopped first, so that its connections and children can be listed exactly."""
        victim = self._worker(1)
        started = time.monotonic()
        victim.suspend()
        wait_until(lambda: victim.status() == psutil.STATUS_STOPPED)
        self._family()
        held = self._connections(victim)
        victim.kill()
        wait_until(lambda: not victim.is_running())
        self.kills.append(kill := Kill(started, time.monotonic(), held))
        wait_until(lambda: (new := self._worker(1)) and self._connections(new)["REST"])
        kill.replaced = time.monotonic()
        self.faults["server workers killed"] += 1

    def kill_tensorflow(self):
        [victim] = self._tensorflows() - set(self._spared.values())
        victim.kill()
        wait_until(lambda: is_gone(victim.pid))
        body = {"inputs": [[0] * WIDTH]}
        url = f"http://127.0.0.1:{self.ports['REST']}/v1/models/{HEAVY}:predict"
        assert urllib3.request("POST", url, json=body, timeout=60, retries=False).status == 200
        self._settle()
        self.faults["TensorFlow workers killed"] += 1

    def memory(self):
        """Resident bytes of all the processes, and of each that is never killed or replaced."""
        sizes = {process: process.memory_info().rss for process in self._family()}
        spared = {name: sizes[process] for name, process in self._spared.items()}
        return {TREE: sum(sizes.values()), **spared}

    def _final_engines(self):
        """Each model's engine, or None while any of them waits for a faster one."""
        models = urllib3.request("GET", f"http://127.0.0.1:{self.ports['REST']}/v1/models").json()
        firsts = {model["name"]: model["engines"]["1"] for model in models["models"]}
        if any(first["preparing"] for first in firsts.values()):
            return None
        return {name: first["engine"] for name, first in firsts.items()}

    def _publish(self, name):
        version = self.published[name] + 1
        staged = shutil.copytree(source(self.folder, name, version), self.folder / "staged")
        (base := self.folder / "served" / name).mkdir(parents=True, exist_ok=True)
        self.published[name] = version
        staged.rename(base / str(version))
        return version

    def _settle(self):
        """Never ends if a retired version's process stays behind."""
        wait_until(lambda: len(self._tensorflows()) == len(ON_TENSORFLOW))

    def _family(self):
        """The server's living processes, with those whose parents have been killed."""
        with suppress(psutil.NoSuchProcess):
            self._seen |= {self._process, *self._process.children(recursive=True)}
        self._seen = {p for p in self._seen if p.is_running() and not is_gone(p.pid)}
        return self._seen

    def _running(self, words):
        found = set()
        for process in self._family():
            with suppress(psutil.NoSuchProcess):
                if words in " ".join(process.cmdline()):
                    found.add(process)
        return found

    def _tensorflows(self):
        return self._running("hornbill.process.host")

    def _worker(self, slot):
        return next(iter(self._running(f"hornbill-serve-worker-{slot}")), None)

    def _connections(self, process):
        ports = Counter(item.laddr.port for item in process.net_connections("tcp") if item.raddr)
        return {transport: ports[port] for transport, port in self.ports.items()}
