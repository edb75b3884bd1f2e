"""Install Hornbill outside the checkout, from a wheel and from a git URL, and ask each for a digit.

The wheel is built from the working tree, and the git install from the last commit. Dependencies
are resolved afresh, without the pins, as a user's would be.
"""

import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
START_SECONDS = 300


def uv(*args: object) -> None:
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, args)], check=True)


def ask_demo(folder: Path) -> int:
    """Serve the demo from the environment in `folder`, and send the request that it prints."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = ["--demo", f"--rest_api_port={port}", "--port=0"]
    command = [folder / "venv/bin/hornbill", "serve", *flags]
    env = {**os.environ, "HORNBILL_CACHE": str(folder / "cache"), "PYTHONPATH": ""}
    with subprocess.Popen(
        command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True
    ) as server:
        watchdog = threading.Timer(START_SECONDS, server.kill)
        watchdog.start()
        try:
            line = next((line for line in server.stdout if line.startswith("curl ")), None)
            if line is None:
                sys.exit("The server ended before it printed a request.")
            _, url, _, body = shlex.split(line)
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(url, body.encode()) as reply:
                [scores] = json.load(reply)["predictions"]
        finally:
            watchdog.cancel()
            server.terminate()
            server.communicate()
    return scores.index(max(scores))


def main() -> None:
    expected = json.loads((ROOT / "src/hornbill/demo/digits.json").read_bytes())["sample_digit"]
    with tempfile.TemporaryDirectory() as scratch:
        uv("build", ROOT, "--out-dir", scratch)
        [wheel] = Path(scratch).glob("*.whl")
        for kind, requirement in {"wheel": wheel, "git": f"git+{ROOT.as_uri()}"}.items():
            start, folder = time.monotonic(), Path(scratch, kind)
            uv("venv", "--python", sys.executable, folder / "venv")
            uv("pip", "install", "--python", folder / "venv", requirement)
            if (digit := ask_demo(folder)) != expected:
                sys.exit(f"From {kind}: the demo took a {expected} for a {digit}.")
            print(f"From {kind}: the demo read its {digit}, in {time.monotonic() - start:.0f} s.")


if __name__ == "__main__":
    main()
