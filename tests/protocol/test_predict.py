import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hornbill.core.rows import split
from hornbill.core.signature import Signature, TensorSpec
from hornbill.errors import InputError
from hornbill.protocol.limits import Limits
from hornbill.protocol.predict import (
    TableDecoder,
    decode_request,
    encode_replies,
    encode_reply,
    encode_request,
)

NUMBERS = TensorSpec(np.dtype("f4"), (None,))
WORDS = TensorSpec(np.dtype(object), (None,))
ONE = Signature("one", {"word": WORDS}, {})
TWO = Signature("two", {"x": NUMBERS, "word": WORDS}, {})


def feed(document, signature):
    return decode_request(json.dumps(document).encode(), Limits()).feed(signature)


@pytest.mark.parametrize(
    "document",
    [
        {"instances": [{"x": 1, "word": "a"}, {"word": {"b64": "Yg=="}, "x": 2}]},
        {"inputs": {"x": [1, 2], "word": ["a", {"b64": "Yg=="}], "ignored": 0}},
    ],
)
def test_rows_and_columns_mean_the_same(document):
    np.testing.assert_equal(feed(document, TWO), {"x": [1, 2], "word": [b"a", b"b"]})


ITEMS = st.integers() | st.floats() | st.sampled_from([None, True, "1", "", {}, [1], {"a": 1}])
ROWS = st.lists(st.integers(-200, 200) | st.floats(-9, 9), min_size=2, max_size=2)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    st.lists(ROWS | ROWS | st.lists(ITEMS, max_size=3) | ITEMS, max_size=3) | ITEMS,
    st.sampled_from(["f4", "f8", "i1", "i8", "u8"]),
)
def test_a_table_is_read_as_any_request_is_or_not_at_all(rows, dtype):
    signature = Signature("s", {"x": TensorSpec(np.dtype(dtype), (None, 2))}, {}, True, True)
    bodies = [b'{"instances": [[1, 2]]}', json.dumps({"instances": rows}).encode()] * 2
    table, sizes = TableDecoder.of(signature, Limits()).decode(bodies)
    judged = np.empty((0, 2), dtype)
    if sizes[1]:
        judged = signature.validate(feed({"instances": rows}, signature))[0]["x"]
    assert sizes == [1, len(judged)] * 2
    expected = np.concatenate([np.array([[1, 2]], dtype), judged] * 2)
    np.testing.assert_array_equal(table["x"], expected, strict=True)


@pytest.mark.parametrize("sizes", [[3], [1, 1, 1], [2, 1]])
@pytest.mark.parametrize(
    "outputs",
    [
        {"y": np.float32([[1.5, np.nan], [-np.inf, 0], [3, 4]])},
        {"y": np.zeros((3, 0))},
        {"y": np.arange(3)},
        {"y": np.ones((3, 2, 2), bool)},
        {"y": np.array([[b"],["], [b"a"], [b""]], object)},
        {"y": np.ones((3, 1)), "z": np.arange(3)},
    ],
)
def test_replies_that_are_written_together_are_as_each_would_be_alone(outputs, sizes):
    alone = [encode_reply(part, True) for part in split(outputs, sizes)]
    assert encode_replies(outputs, sizes) == alone


def test_a_b64_object_is_a_value_not_a_row_of_names():
    assert feed({"instances": [{"b64": "Yg=="}]}, ONE) == {"word": [b"b"]}
    assert feed({"inputs": {"b64": "Yg=="}}, ONE) == {"word": b"b"}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([1], "Expected .*, but got \\[1\\]"),
        ({"data": 1}, "got the keys \\['data'\\]"),
        ({"instances": [1], "inputs": [1]}, "either"),
        ({"instances": []}, "one or more rows"),
        ({"instances": [1], "signature_name": 3}, "must be a string"),
        ({"instances": [1]}, "inputs \\['x', 'word'\\].* without names"),
        ({"instances": [{"x": 1, "word": "a"}, 2]}, "row 1 is not an object"),
        ({"instances": [{"x": 1, "word": "a", "z": 0}]}, "row 0 has \\['x', 'word', 'z'\\]"),
        ({"inputs": {"x": [1], "wrod": ["a"]}}, "but has \\['x', 'wrod'\\]"),
    ],
)
def test_a_malformed_request_is_told_what_is_wrong(document, message):
    with pytest.raises(InputError, match=message):
        feed(document, TWO)


@pytest.mark.parametrize("depth", [40, 70, 900, 1020, 100_000])
@pytest.mark.parametrize("name", ["x", "word"])
def test_deep_nesting_is_an_input_error(name, depth):
    signature = Signature("s", {name: TWO.inputs[name]}, {}, binding=True)
    body = b'{"inputs":' + b"[" * depth + b"1" + b"]" * depth + b"}"
    with pytest.raises(InputError):
        signature.validate(decode_request(body, Limits()).feed(signature))


LEAVES = st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | st.text()
KEYS = st.sampled_from(["x", "word", "b64"])
VALUES = st.recursive(LEAVES, lambda v: st.lists(v, max_size=3) | st.dictionaries(KEYS, v))


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.sampled_from(["instances", "inputs"]), VALUES)
def test_any_document_gives_arrays_or_an_input_error(form, values):
    for signature in (ONE, TWO, Signature("numbers", {"x": NUMBERS}, {})):
        try:
            arrays, _ = signature.validate(feed({form: values}, signature))
        except InputError:
            continue
        assert {n: a.dtype for n, a in arrays.items()} == {
            n: spec.dtype for n, spec in signature.inputs.items()
        }


def test_several_outputs_in_rows_and_in_columns():
    outputs = {'a"b': np.array([[0.5], [np.inf]], "f4"), "id_bytes": np.array([b"a", b"b"], object)}
    ids = [{"b64": "YQ=="}, {"b64": "Yg=="}]
    assert json.loads(encode_reply(outputs, in_rows=False)) == {
        "outputs": {'a"b': [[0.5], [np.inf]], "id_bytes": ids}
    }
    assert json.loads(encode_reply(outputs, in_rows=True)) == {
        "predictions": [{'a"b': [0.5], "id_bytes": ids[0]}, {'a"b': [np.inf], "id_bytes": ids[1]}]
    }


@pytest.mark.parametrize("outputs", [{"y": np.zeros(())}, {"y": np.zeros(2), "z": np.zeros(3)}])
def test_outputs_without_rows_need_columns(outputs):
    with pytest.raises(InputError, match='Send "inputs"'):
        encode_reply(outputs, in_rows=True)
    assert "outputs" in json.loads(encode_reply(outputs, in_rows=False))


@pytest.mark.parametrize("x", [np.array([1.5], "f4"), np.array(1.5, "f4")])
def test_an_encoded_request_reads_back(x):
    body = encode_request({"x": x, "word": np.array([b"a"], object)}, "two")
    request = decode_request(body, Limits())
    assert request.signature_name == "two"
    np.testing.assert_equal(request.feed(TWO), {"x": x, "word": [b"a"]})
