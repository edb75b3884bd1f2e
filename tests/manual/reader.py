"""Follows a page's examples in the current folder, as a reader would."""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import httpx
import numpy as np

import hornbill
from tests.server.running import HORNBILL, free_port, serve
from tests.support import wait_until

COMMANDS = r"(\w+=\S+ )*hornbill |curl |python |gunicorn |uwsgi "


class Reader(contextlib.ExitStack):
    """One server runs at a time, on loopback, with free ports in place of the manual's."""

    def __init__(self):
        super().__init__()
        self.names = {"hornbill": hornbill, "np": np}
        self.ports = {port: str(free_port()) for port in ("8000", "8500", "8501")}
        self.printed = ""
        self.server = self.enter_context(contextlib.ExitStack())

    def follow(self, example):
        text = re.sub(r"(?<=[:=])(8000|850[01])\b", lambda port: self.ports[port[0]], example.text)
        actions = {"python": self.python, "sh": self.shell, "json": self.reply, "toml": self.save}
        actions[example.language](text)

    def save(self, text):
        """Adds a block to the file that the comment on its first line names."""
        with Path(re.match(r"# (\S+)\n", text)[1]).open("a") as file:
            file.write(text + "\n")

    def python(self, source):
        if re.match(r"# \w+\.py\n", source):
            self.save(source)
            return
        try:
            exec(source, self.names)
        finally:
            for value in self.names.values():
                if isinstance(value, hornbill.Model | hornbill.Client):
                    self.callback(value.close)

    def shell(self, command):
        assert re.match(COMMANDS, command), "Teach Reader this command, or list it in NOT_RUN."
        words = shlex.split(command.replace("=/models", "=models"), comments=True)
        environment = {"MODEL_BASE_PATH": "models"}
        while "=" in words[0]:
            environment.update([words.pop(0).split("=", 1)])
        match words:
            case ["hornbill", "serve", *flags]:
                self.serve(*flags, **environment)
            case ["hornbill", *flags]:
                self._run([*HORNBILL, *flags], environment)
            case ["python", *_]:
                self._run(words, environment)
            case ["curl", *flags]:
                assert re.search(rf"(localhost|127\.0\.0\.1):{self.ports['8501']}/", command)
                self._run(["curl", "--fail-with-body", "--noproxy", "*", *flags], environment)
            case _:
                self._host(words)

    def reply(self, shown):
        """A block of JSON is what the command before it printed, to three decimal places."""
        read = json.JSONDecoder(parse_float=lambda number: round(float(number), 3)).decode
        assert read(self.printed) == read(shown)

    def serve(self, *flags, **environment):
        self.server.close()
        ports = [f"--rest_api_port={self.ports['8501']}", f"--port={self.ports['8500']}"]
        self.server.enter_context(serve(*flags, *ports, "--host=127.0.0.1", **environment))

    def _run(self, words, environment):
        done = subprocess.run(words, capture_output=True, text=True, env=os.environ | environment)
        assert done.returncode == 0, done.stdout + done.stderr
        self.printed = done.stdout

    def _host(self, words):
        """Starts gunicorn or uWSGI, and asks its app for a prediction."""
        self.server.close()
        address = f"127.0.0.1:{self.ports['8000']}"
        environment = os.environ | {"GUNICORN_CMD_ARGS": f"--bind={address} --timeout=240"}
        host = self.server.enter_context(subprocess.Popen(words, env=environment))
        self.server.callback(host.send_signal, signal.SIGINT)

        def ask():
            assert host.poll() is None, f"{words[0]} ended"
            with contextlib.suppress(httpx.ConnectError):
                url, rows = f"http://{address}/predict", [[1, 2, 3, 4]]
                return httpx.post(url, json=rows, timeout=240, trust_env=False)

        assert np.shape(wait_until(ask).raise_for_status().json()) == (1, 3)
