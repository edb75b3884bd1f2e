"""A Ray cluster of two nodes on this machine, which share no files with the driver or each other.

Ray probes cloud metadata addresses, so it starts only in a network namespace with nothing but
loopback. `python -m tests.cluster.nodes COMMAND...` runs a command in one.
"""

import fcntl
import os
import secrets
import socket
import struct
import subprocess
import sys
from pathlib import Path

from tests.support import wait_until

# When the command ends, the kernel ends every process that it started.
OWN_PROCESSES = ["--pid", "--fork", "--kill-child", "--mount-proc"]
UNSHARE = ["unshare", "--map-root-user", "--net", *OWN_PROCESSES]
ADDRESS = "127.0.0.2:6379"
_SET_FLAGS, _UP = 0x8914, 1
_HIDE_THEN_RUN = """
    while [ "$1" != -- ]; do mount -t tmpfs none "$1" || exit; shift; done
    shift; exec "$@"
"""


def assert_isolated():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run test_two_nodes.py instead"
    assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"


class Node:
    """It has an empty cache, sees nothing in the `hidden` folders, and cannot import Keras."""

    def __init__(self, name, folder, hidden):
        assert_isolated()
        self.home = folder / name
        (self.home / "absent").mkdir(parents=True)
        for module in ("tensorflow", "keras", "tf_keras", "tf2onnx"):
            (self.home / "absent" / f"{module}.py").write_text("raise ModuleNotFoundError")
        paths = [str(self.home / "absent"), *filter(None, [os.environ.get("PYTHONPATH")])]
        self._environment = os.environ | {
            "NODE": name,
            "HORNBILL_CACHE": str(self.home / "cache"),
            "PYTHONPATH": os.pathsep.join(paths),
            "RAY_memory_monitor_refresh_ms": "0",
            "RAY_SERVE_PROXY_PREFER_LOCAL_NODE_ROUTING": "0",  # so one proxy reaches both replicas
        }
        self._hidden = hidden

    def start(self, number, *flags, unshare=("--mount",)):
        command = [
            *("unshare", *unshare, "sh", "-c", _HIDE_THEN_RUN, "sh", *self._hidden, "--"),
            *(Path(sys.executable).with_name("ray"), "start", "--block", *flags),
            *("--num-cpus=1", "--object-store-memory=200000000", "--disable-usage-stats"),
            f"--node-ip-address=127.0.0.{number}",
            f"--min-worker-port={number}1000",
            f"--max-worker-port={number}1999",
            "--dashboard-agent-listen-port=0",
        ]
        log = self.home / "log"
        with log.open("w") as file:
            self.process = subprocess.Popen(
                command, env=self._environment, cwd=self.home, stdout=file, stderr=file
            )

        def started():
            assert self.process.poll() is None, log.read_text()
            return "Ray runtime started" in log.read_text()

        wait_until(started)
        return self


if __name__ == "__main__":
    assert_isolated()
    assert os.getpid() == 1
    subprocess.run(["mount", "-t", "tmpfs", "none", "/dev/shm"], check=True)  # for Ray's files
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sh22x", b"lo", _UP))
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    # As process 1, this also collects the orphans.
    child = os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:])
    while (ended := os.wait())[0] != child:
        pass
    sys.exit(os.waitstatus_to_exitcode(ended[1]))
