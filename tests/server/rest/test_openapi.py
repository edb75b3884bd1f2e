import jsonschema
import openapi_spec_validator
import pytest

from hornbill import demo
from tests.server.rest.listening import listening, service_of

PIXELS = demo.sample()[0]
ROW = {"x": [1.5, 2], "n": 1, "on": True, "word": {"b64": "YQ=="}}
EXAMPLE = {"size": [0.5, 0.4], "count": 1, "colour": "red"}
TENSOR = {"name": "pixels", "datatype": "FP32", "shape": [1, 8, 8], "data": [0] * 64}


@pytest.fixture(scope="module")
def paths(client):
    return client.get("/openapi.json").json()["paths"]


def fits(value, body):
    schema = body["content"]["application/json"]["schema"]
    return jsonschema.Draft202012Validator(schema).is_valid(value)


def test_the_document_is_valid_and_each_path_in_it_exists(models):
    with listening(service_of({"a {b}": models["kinds"]}, api_key="secret")) as client:
        client.headers["Authorization"] = "Bearer secret"
        document = client.get("/openapi.json").json()
        openapi_spec_validator.validate(document)
        for path, operations in document["paths"].items():
            reply = client.request(*operations, path)
            assert reply.status_code == 200 or "Expected JSON" in reply.text, path
    assert document["security"] == [{"key": []}]
    assert document["paths"]["/readyz"]["get"]["security"] == []
    assert "/v1/models/a%20%7Bb%7D/versions/7:classify" in document["paths"]


def test_a_model_has_only_the_calls_that_it_answers(paths):
    assert "/v1/models/kinds:regress" in paths and "/v1/models/digits:regress" not in paths


@pytest.mark.parametrize(
    ("path", "body", "good"),
    [
        ("/v1/models/digits:predict", {"instances": [PIXELS] * 3}, True),
        ("/v1/models/digits:predict", {"inputs": {"pixels": [PIXELS]}}, True),
        ("/v1/models/digits:predict", {"instances": [PIXELS[1:]]}, False),
        ("/v1/models/digits:predict", {"instances": []}, False),
        ("/v1/models/kinds:predict", {"instances": [ROW]}, True),
        ("/v1/models/kinds:predict", {"inputs": {key: [ROW[key]] for key in ROW}}, True),
        ("/v1/models/kinds:predict", {"instances": [ROW | {"n": 0.5}]}, False),
        ("/v1/models/kinds:predict", {"instances": ["a"], "signature_name": "echo"}, True),
        ("/v1/models/kinds:predict", {"instances": ["a"]}, False),
        ("/v1/models/kinds:classify", {"examples": [EXAMPLE], "signature_name": "classify"}, True),
        ("/v1/models/kinds:regress", {"examples": [EXAMPLE], "signature_name": "regress"}, True),
        ("/v1/models/kinds:regress", {"examples": [EXAMPLE], "signature_name": "classify"}, False),
        ("/v2/models/digits/infer", {"inputs": [TENSOR]}, True),
        ("/v2/models/digits/infer", {"inputs": [TENSOR | {"shape": [1, 4, 16]}]}, False),
    ],
)
def test_the_schemas_agree_with_the_server(client, paths, path, body, good):
    operation, reply = paths[path]["post"], client.post(path, json=body)
    assert fits(body, operation["requestBody"]) == (reply.status_code == 200) == good
    assert fits(reply.json(), operation["responses"]["200"]) == good
