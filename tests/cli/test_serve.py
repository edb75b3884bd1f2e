import json
import shutil
import signal
import socket
import subprocess

import numpy as np
import pytest

from hornbill import demo
from tests.server.running import free_port, hornbill, serve


def test_the_demo_prints_a_curl_line_that_reads_a_digit_and_stops_cleanly():
    with serve("--demo") as server:
        reply = json.loads(subprocess.check_output(server.curl_line("digits"), shell=True))
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait() == 0
    assert reply["predictions"][0][demo.sample()[1]] > 0.9


@pytest.mark.parametrize(
    ("flags", "name"), [([], "default"), (["--model-name=first", "--model_name=a_b"], "a_b")]
)
def test_a_tf_serving_command_line_serves_the_highest_version(tmp_path, flags, name):
    (tmp_path / "9").mkdir()
    (tmp_path / "10").mkdir()
    shutil.copy(demo.MODEL, tmp_path / "10")
    pixels, digit = demo.sample()
    with serve("--port=8500", "--rest_api_port=1", f"--model_base_path={tmp_path}", *flags) as up:
        reply = up.client.post(f"/v1/models/{name}/versions/10:predict", json={"inputs": [pixels]})
    assert np.argmax(reply.json()["outputs"]) == digit
    assert "--port=8500 is unused" in up.log


def test_a_busy_port_is_reported_before_the_model_is_opened(tmp_path):
    (tmp_path / "broken.h5").write_text("not a model")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = hornbill("serve", tmp_path / "broken.h5", "--rest-api-port", port)
    assert result.returncode == 1
    assert f"Cannot listen on port {port}" in result.stderr


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "try --demo"),
        (["absent.h5"], "no file or folder at 'absent.h5'"),
        (["--demo", "--engine=abacus"], "onnxruntime"),
        (["--demo", "--threads=many"], "'many'"),
        (["--demo", "--rest_api_port=70000"], "1 to 65535"),
        (["--demo", "--model_name=a/b"], "'a/b'"),
        ([demo.MODEL, "--threads=1", demo.MODEL], "both be named 'digits'"),
        (["--demo", demo.MODEL, "--model_name=m"], "for one model"),
    ],
)
def test_a_mistake_gets_one_message_and_no_traceback(args, message):
    result = hornbill("serve", f"--rest_api_port={free_port()}", *args)
    assert result.returncode != 0
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
