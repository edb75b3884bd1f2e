import json
from importlib.metadata import version

from hornbill import demo
from tests.server.running import hornbill


def test_json_has_the_winner_and_every_trial():
    facts = json.loads(hornbill("inspect", demo.MODEL, "--json").stdout)
    default = facts["signatures"]["serving_default"]
    assert facts["engine"] == default["engine"] != "tensorflow"
    assert default["inputs"] == {"pixels": {"dtype": "float32", "shape": [None, 8, 8]}}
    assert {t["engine"] for t in default["trials"]} == {"onnxruntime", "openvino", "tensorflow"}
    assert all(trial["out"] or trial["seconds"] > 0 for trial in default["trials"])


def test_text_tells_the_format_writer_signature_engines_and_a_request():
    text = hornbill("inspect", demo.MODEL).stdout
    for part in ("Format", "Keras 3", "pixels", "(None, 8, 8)", "openvino", "digits:predict -d '{"):
        assert part in text


def test_a_folder_without_a_model_gets_a_message_and_no_output(tmp_path):
    result = hornbill("inspect", tmp_path, "--json")
    assert (result.returncode, result.stdout) == (1, "")
    assert "Found no model" in result.stderr and "Traceback" not in result.stderr


def test_version():
    assert hornbill("--version").stdout == f"hornbill {version('hornbill')}\n"
