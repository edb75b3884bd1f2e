"""Seeded requests that nobody thought of: damaged ones, and ones made from OpenAPI's schemas."""

import json
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.protocol.mutations import mutated, seeded

pytestmark = pytest.mark.slow

ROW = {"x": [1.5, 2], "n": 1, "on": True, "word": {"b64": "YQ=="}}
EXAMPLES = {"examples": [{"size": [0.5, 0.4], "count": 1, "colour": "red"}], "context": {"a": 1}}
PIXELS = [[[16, 0.5] * 4] * 8] * 120
TENSOR = {"name": "pixels", "datatype": "FP32", "shape": [120, 8, 8], "data": PIXELS}
BINARY = {
    "name": "inputs",
    "datatype": "BYTES",
    "shape": [1],
    "parameters": {"binary_data_size": 5},
}
GOOD = [
    ("/v1/models/kinds:predict", {"instances": [ROW, ROW]}, b""),
    ("/v1/models/kinds:predict", {"inputs": {key: [ROW[key]] for key in ROW}}, b""),
    ("/v1/models/digits:predict", {"instances": PIXELS}, b""),
    ("/v1/models/kinds:classify", {"signature_name": "classify", **EXAMPLES}, b""),
    ("/v1/models/kinds:regress", {"signature_name": "regress", **EXAMPLES}, b""),
    ("/v2/models/digits/infer", {"inputs": [TENSOR]}, b""),
    (
        "/v2/models/kinds/infer",
        {"inputs": [BINARY], "parameters": {"signature_name": "echo"}},
        b"\1\0\0\0a",
    ),
]

# The document says that a float may be NaN or infinite. Its validator would take those for null.
READS_NAN = """
import schemathesis

@schemathesis.hook
def after_call(context, case, response):
    response.content = response.content.replace(b"NaN", b"0.5").replace(b"Infinity", b"0.5")
"""


@settings(seeded, max_examples=1500)
@given(st.sampled_from(GOOD), st.data())
def test_no_damaged_body_fails_the_server(client, good, data):
    path, document, tail = good
    text = json.dumps(document).encode()
    head = data.draw(mutated(st.just(text)) | st.binary())
    body = head + (data.draw(mutated(st.just(tail))) if tail else b"")
    headers = {"Inference-Header-Content-Length": str(len(head))}
    reply = client.post(path, content=body, headers=headers)
    assert reply.status_code in ((200,) if body == text + tail else (200, 400, 413)), reply.text


def test_schemathesis_finds_no_failure_and_no_reply_outside_the_document(client, tmp_path):
    checks = (
        "not_a_server_error,status_code_conformance,content_type_conformance,"
        "response_schema_conformance"
    )
    command = [
        *(sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()"),
        *("run", str(client.base_url.join("/openapi.json")), f"--checks={checks}"),
        *("--exclude-path-regex=/versions/", "--phases=coverage,fuzzing", "--max-examples=20"),
        *("--seed=1", "--generation-database=none", "--suppress-health-check=all", "--no-color"),
    ]
    (hooks := tmp_path / "hooks.py").write_text(READS_NAN)
    environment = os.environ | {"NO_PROXY": "127.0.0.1", "SCHEMATHESIS_HOOKS": str(hooks)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout + done.stderr
