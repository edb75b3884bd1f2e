"""Good requests with one part replaced by something else are answered or refused, never a 500."""

import json

import pytest

ODD = [None, True, -1, 2**64, 1e400, 0.5, "", "\ud800", [], [[]], [None], [[1], 1], {}, {"b64": 1}]
ROW = {"x": [1.5, 2], "n": 1, "on": True, "word": {"b64": "YQ=="}}
EXAMPLE = {"size": [0.5, 0.4], "count": 1, "colour": "red"}
TEXT = {"name": "inputs", "datatype": "BYTES", "shape": [1], "data": ["a"], "parameters": {}}
IMAGE = {"name": "pixels", "datatype": "INT64", "shape": [0, 8, 8], "data": []}


def spoiled(value):
    yield from ODD
    if isinstance(value, dict):
        for key in value:
            yield from ({**value, key: odd} for odd in spoiled(value[key]))
            yield {k if k != key else "\ud800": v for k, v in value.items()}
    elif isinstance(value, list) and value:
        yield from ([odd, *value[1:]] for odd in spoiled(value[0]))


@pytest.mark.parametrize(
    ("path", "good"),
    [
        ("/v1/models/kinds:predict", {"instances": [ROW], "signature_name": ""}),
        ("/v1/models/kinds:predict", {"inputs": {key: [ROW[key]] for key in ROW}}),
        (
            "/v1/models/kinds:classify",
            {"signature_name": "classify", "examples": [EXAMPLE], "context": {"bias": 1.0}},
        ),
        ("/v2/models/digits/infer", {"inputs": [IMAGE]}),
        (
            "/v2/models/kinds/infer",
            {
                "id": "1",
                "inputs": [TEXT],
                "outputs": [{"name": "echo_bytes", "parameters": {"binary_data": True}}],
                "parameters": {"signature_name": "echo", "binary_data_output": False},
            },
        ),
    ],
)
def test_no_body_fails_the_server(client, path, good):
    assert client.post(path, json=good).status_code == 200
    for body in map(json.dumps, spoiled(good)):
        assert client.post(path, content=body).status_code in (200, 400), body
