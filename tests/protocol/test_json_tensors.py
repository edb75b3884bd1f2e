import json
import math
import sys

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from hornbill.errors import InputError
from hornbill.protocol.json_tensors import decode_strings, dumps, loads

seeded = settings(derandomize=True, deadline=None, database=None)
DTYPES = ["f2", "f4", "f8", "i1", "i4", "i8", "u1", "u8", "?"]
SHAPES = arrays.array_shapes(min_dims=0, min_side=0, max_side=3)


@seeded
@given(arrays.arrays(st.sampled_from(DTYPES), SHAPES))
def test_numbers_round_trip_in_any_layout(tensor):
    for view in (tensor, tensor.T):
        back = np.array(json.loads(dumps("y", view)), view.dtype)
        assert back.shape == np.shape(view.tolist())
        np.testing.assert_array_equal(back.ravel(), view.ravel())


@seeded
@given(st.lists(st.binary()), st.sampled_from(["text", "image_bytes"]))
def test_any_bytes_round_trip_as_valid_json(values, name):
    text = dumps(name, np.array(values, object)).decode()
    assert decode_strings(name, loads(text.encode())) == values


def test_only_outputs_named_bytes_are_base64():
    tensor = np.array([[b"hi"]], object)
    assert dumps("word", tensor) == b'[["hi"]]'
    assert dumps("word_bytes", tensor) == b'[[{"b64":"aGk="}]]'


@pytest.mark.parametrize("dtype", [np.float32, np.float64, ml_dtypes.bfloat16])
def test_whole_floats_stay_floats_and_non_finite_ones_are_bare(dtype):
    tensor = np.array([5, np.nan, 2.0**70, -np.inf, np.inf], dtype)
    text = dumps("y", tensor)
    assert text.startswith(b"[5.0,NaN,") and text.endswith(b",-Infinity,Infinity]")
    assert {type(value) for value in json.loads(text)} == {float}


def test_complex_outputs_are_refused():
    with pytest.raises(InputError, match="'y' holds complex"):
        dumps("y", np.array([1j]))


def test_the_dialect_is_read_and_strings_are_left_alone():
    body = rb' [Inf, -Inf, Infinity, -Infinity, 1e999, "Inf \" Inf", NaN] Inf "and more'
    *infinities, text, nan = loads(body)
    assert infinities == [math.inf, -math.inf, math.inf, -math.inf, math.inf]
    assert text == 'Inf " Inf'
    assert math.isnan(nan)


def test_raw_bytes_in_a_string_reach_the_model_as_they_came():
    assert decode_strings("x", loads(b'["\xff\xc3\xa9"]')) == [b"\xff\xc3\xa9"]


@pytest.mark.parametrize(
    "body",
    [b"", b"[1,", b"[nan]", b"\xff", b"[" * 100_000, b"9" * 6000, b"[Inf," + b'"\\' * 100_000],
    ids=["empty", "cut", "lower-case", "not-utf8", "deep", "endless-integer", "unclosed-strings"],
)
def test_what_is_not_json_is_an_input_error(body):
    with pytest.raises(InputError):
        loads(body)


@pytest.mark.parametrize("text", ["aGk=", "aGk", "aG\nk=\n"])
def test_base64_needs_no_padding_and_may_have_line_breaks(text):
    assert decode_strings("x", {"b64": text}) == b"hi"


@pytest.mark.parametrize(
    "value", [{"b64": "!!!!"}, {"b64": "a-_a"}, {"b64": "é"}, {"b64": "aGk=aGk="}, "\ud800"]
)
def test_strings_that_are_no_bytes_are_refused(value):
    with pytest.raises(InputError, match="Input 'x'"):
        decode_strings("x", [value])


def test_a_body_with_nan_lets_other_threads_run_while_it_is_parsed():
    events = []  # the interpreter offers other threads a turn whenever Python code is called
    sys.setprofile(lambda frame, event, _: events.append(event))
    try:
        values = loads(b"[NaN" + b",0.5,7" * 6000 + b"]")
    finally:
        sys.setprofile(None)
    assert values[1:] == [0.5, 7] * 6000 and events.count("call") >= 12_000


@pytest.mark.parametrize("dtype", np.typecodes["AllInteger"])
def test_every_alias_of_an_integer_type_is_written(dtype):
    most = np.array([np.iinfo(dtype).max], dtype)
    assert dumps("n", most) == b"[%d]" % most[0]
    assert dumps("n", most[0, ...]) == b"%d" % most[0]
