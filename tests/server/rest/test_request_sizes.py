"""Rows, nesting and claimed sizes: each limit holds on each route, and no sooner."""

import json

import numpy as np
import pytest

from hornbill.protocol.limits import Limits
from tests.server.rest.listening import listening, service_of

EXAMPLE = {"size": [0.5, 0.4], "count": 1, "colour": "red"}
PREDICT, INFER = "/v1/models/digits:predict", "/v2/models/digits/infer"
CLASSIFY, REGRESS = "/v1/models/kinds:classify", "/v1/models/kinds:regress"


@pytest.fixture(scope="module")
def strict(models):
    with listening(service_of(models, limits=Limits(max_rows=200, max_tensor_mb=1))) as client:
        yield client


def assert_too_large(reply, flag):
    assert reply.status_code == 413 and flag in reply.json()["error"], reply.text[:300]


def v2(pixels, **changes):
    shown = {"name": "pixels", "datatype": "FP32", "shape": np.shape(pixels), "data": pixels}
    return {"inputs": [shown | changes]}


PIXEL_FORMS = [
    (PREDICT, lambda pixels: {"instances": pixels}),
    (PREDICT, lambda pixels: {"instances": [{"pixels": row} for row in pixels]}),
    (PREDICT, lambda pixels: {"inputs": pixels}),
    (PREDICT, lambda pixels: {"inputs": {"pixels": pixels}}),
    (INFER, v2),
    (INFER, lambda pixels: v2(pixels, data=np.ravel(pixels).tolist())),
]


@pytest.mark.parametrize(("path", "form"), PIXEL_FORMS)
@pytest.mark.parametrize("kind", [int, float])
def test_a_large_tensor_is_answered_up_to_the_last_row(strict, models, path, form, kind):
    pixels = np.random.default_rng(0).uniform(0, 16, (201, 8, 8)).astype(kind)
    [got] = strict.post(path, json=form(pixels[:200].tolist())).json().popitem()[1:]
    got = np.reshape(got[0]["data"] if path == INFER else got, (200, -1))
    np.testing.assert_allclose(got, models["digits"].predict(pixels[:200]), rtol=1e-5, atol=1e-9)
    assert_too_large(strict.post(path, json=form(pixels.tolist())), "--max_rows")


def test_a_large_tensor_with_one_number_out_of_place_is_ragged(strict):
    pixels = np.ones((200, 8, 8)).tolist()
    pixels[30][2].append(pixels[30][3].pop())
    reply = strict.post(PREDICT, json={"instances": pixels})
    assert reply.status_code == 400 and "ragged" in reply.text


@pytest.mark.parametrize("path", [CLASSIFY, REGRESS])
def test_examples_are_rows_and_each_has_the_context(strict, path):
    def post(count, context):
        name = path.partition(":")[2]
        body = {"signature_name": name, "examples": [EXAMPLE] * count, "context": context}
        return strict.post(path, json=body)

    assert len(post(200, {"note": "a" * 5000}).json()["results"]) == 200
    assert_too_large(post(201, None), "--max_rows")
    assert_too_large(post(200, {"note": "a" * 6000}), "--max_tensor_mb")


@pytest.mark.parametrize("path", [PREDICT, CLASSIFY, REGRESS, INFER])
@pytest.mark.parametrize(("opening", "closing"), [(b"[", b"]"), (b'{"a":', b"}")])
@pytest.mark.parametrize("depth", [64, 100_000])
def test_deep_json_is_refused(client, path, opening, closing, depth):
    body = b'{"inputs":%b1%b}' % (opening * depth, closing * depth)
    assert_too_large(client.post(path, content=body), "--max_nesting")


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    ("shapes", "flag"),
    [
        ([[10**9, 0]], "--max_rows"),
        ([[0, 10**9]], "--max_tensor_mb"),
        ([[1, 2**62, 2**62]], "--max_tensor_mb"),
        ([[1, 200_000]] * 2, "--max_tensor_mb"),
    ],
)
def test_shapes_are_judged_together_before_any_data(strict, shapes, flag, binary):
    data = {"parameters": {"binary_data_size": 0}} if binary else {"data": []}
    inputs = [
        {"name": str(number), "datatype": "FP32", "shape": shape, **data}
        for number, shape in enumerate(shapes)
    ]
    assert_too_large(strict.post(INFER, content=json.dumps({"inputs": inputs})), flag)
