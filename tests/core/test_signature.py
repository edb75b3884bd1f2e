from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from hornbill import InputError, Signature, TensorSpec


def signature(binding=True, **inputs):
    specs = {name: TensorSpec(np.dtype(spec[0]), *spec[1:]) for name, spec in inputs.items()}
    return Signature("s", specs, {}, binding=binding, rowwise=True)


FLOATS = signature(x=("f4", (None, 2)))
BYTES = signature(x=("u1", (None, 2)))
LONGS = signature(x=("i8", (None, 2)))
TEXT = signature(x=("O", (None,)))
IDS = signature(x=("f4", (None, 2), range(10)))
COLUMNS = signature(x=("f4", (None, 3), None, False, (range(-5, 5), None, range(300))))
PAIR = signature(b=("f4", (None, 1)), a=("O", (None,)))


@pytest.mark.parametrize(
    ("checked", "given", "meant"),
    [
        (FLOATS, [[1, 2.5]], [[1, 2.5]]),
        (FLOATS, {"x:0": np.array([[1, 2]], ">f4")}, [[1, 2]]),
        (FLOATS, [[1e60, -(10**400)]], [[np.inf, -np.inf]]),
        (FLOATS, [[Decimal("0.5"), True]], [[0.5, 1]]),
        (FLOATS, pd.DataFrame({"p": [1, 2], "q": [True, False]}), [[1, 1], [2, 0]]),
        (BYTES, [[0.0, 255]], [[0, 255]]),
        (LONGS, [[2**62 + 1, -3]], [[2**62 + 1, -3]]),
        (TEXT, ["é", b"a\0"], ["é".encode(), b"a\0"]),
        (TEXT, np.array(["a", "bc"]), [b"a", b"bc"]),
        (COLUMNS, [[-5.5, np.inf, 299.5]], [[-5.5, np.inf, 299.5]]),
        (IDS, [[9.9, -0.5]], np.float32([[9.9, -0.5]]).tolist()),
    ],
)
def test_input_with_one_meaning_converts(checked, given, meant):
    feed, rows = checked.validate(given)
    assert feed["x"].dtype == checked.inputs["x"].dtype
    assert (feed["x"].tolist(), rows) == (meant, len(meant))


@pytest.mark.parametrize(
    ("checked", "given", "message"),
    [
        (FLOATS, [["1.5", 2]], r"'x' must hold float32 numbers; got '1.5' at \[0, 0\]"),
        (FLOATS, [[1, None]], r"got None at \[0, 1\].*null"),
        (FLOATS, None, "got None"),
        (FLOATS, pd.DataFrame({"p": pd.array([1, None]), "q": ["a", "b"]}), "got 'a'"),
        (FLOATS, np.ma.masked_equal([[1.0, 2.0]], 2), "missing"),
        (FLOATS, [[1j, 2]], "got 1j"),
        (FLOATS, np.zeros((1, 2), "M8[ns]"), "float32 numbers"),
        (FLOATS, np.zeros((1, 2), "m8[ns]"), "float32 numbers"),
        (FLOATS, [[1, 2], [3]], "'x'.*ragged"),
        (FLOATS, [[1, 2, 3]], r"'x' must have shape \(None, 2\); got \(1, 3\)"),
        (FLOATS, [1, 2], "single row"),
        (FLOATS, {"y": [[1, 2]]}, "takes the inputs 'x'; got 'y'"),
        (FLOATS, {"x": [[1, 2]], "x:0": [[3, 4]]}, "once"),
        (BYTES, [[1, 256]], "fit uint8; got 256"),
        (BYTES, [[1, -1]], "got -1"),
        (BYTES, [[1, 0.5]], "got 0.5"),
        (BYTES, [[1, np.nan]], "got nan"),
        (LONGS, [[2**63, 1]], "fit int64"),
        (LONGS, [[2**70, 1]], "fit int64"),
        (LONGS, [[2**60 + 1, 1.0]], "fit int64"),
        (TEXT, ["a", 1], "text or bytes; got 1"),
        (TEXT, [["a"], ["b", "c"]], "ragged"),
        (TEXT, ["\ud800"], "valid Unicode"),
        (IDS, [[3, 10]], r"'x' must hold ids from 0 to 9; got 10.0 at \[0, 1\]"),
        (COLUMNS, [[0, 0, 0], [0, 0, 300]], r"from 0 to 299 in column 2; got 300.0 at \[1, 2\]"),
        (COLUMNS, [[np.nan, 0, 0]], "from 0 to 4 in column 0; got nan"),
        (IDS, [[-1, 3]], "got -1"),
        (IDS, [[np.nan, 3]], "got nan"),
        (PAIR, np.zeros((2, 1)), "takes the inputs 'b', 'a'; got one unnamed"),
        (PAIR, {"b": [[1]]}, "got 'b'"),
        (PAIR, [[[1]], ["p", "q"]], "'a' must have 1 row"),
    ],
)
def test_bad_input_is_refused_in_plain_words(checked, given, message):
    with pytest.raises(InputError, match=message):
        checked.validate(given)


@pytest.mark.parametrize(
    "given", [[[[1], [2]], ["p", "q"]], pd.DataFrame({"a": ["p", "q"], "b": [1, 2]})]
)
def test_several_inputs_come_in_order_or_as_columns(given):
    feed, rows = PAIR.validate(given)
    assert (feed["b"].tolist(), feed["a"].tolist(), rows) == ([[1], [2]], [b"p", b"q"], 2)


def test_a_graphs_declared_shape_does_not_bind():
    graph = signature(binding=False, x=("f4", (None, 2)))
    assert graph.validate([1, 2, 3])[1] is None
    assert graph.validate([[1, 2]])[1] == 1


def test_empty_input_never_counts_as_ordinary_rows():
    assert FLOATS.validate([])[1] == 0
    assert signature(x=("f4", (None, None))).validate([[], []])[1] is None


def test_the_callers_dict_is_left_alone():
    given = {"x": [[1, 2]]}
    FLOATS.validate(given)
    assert given == {"x": [[1, 2]]}
