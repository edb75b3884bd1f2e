"""Integers reach a model that declares no input type unrounded, or not at all."""

import importlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from hornbill import InputError, Live, Signature, TensorSpec
from hornbill.client.base import signatures_of
from hornbill.core.options import Options
from hornbill.formats.sources import identify
from hornbill.protocol import predict, v2_json
from hornbill.protocol.limits import Limits
from hornbill.tf.bundler import TensorFlowBundler
from hornbill.tf.keras.saving import typed_inputs
from tests.support import assert_close

BIG = 2**24 + 1
PLAIN, EXACT = (
    Signature("s", {"x": TensorSpec(np.dtype("f4"), (None, 2), exact=exact)}, {}, rowwise=True)
    for exact in (False, True)
)
CODE = """
import keras

class Net(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.table, self.dense = keras.layers.Embedding(1000, 2), keras.layers.Dense(2)
        self.steps = keras.layers.LSTM(2)

    def call(self, x):
        return {}
"""


def subclass(library, answer, **options):
    names = {"tf": tf, "keras": importlib.import_module(library)}
    exec(CODE.format(answer).replace("import keras", ""), names)
    return names["Net"](**options)


def read(answer, x, folder, **options):
    """A subclass of Keras 3's Model, its signature once saved and read, and its bundler."""
    model = subclass("keras", answer, **options)
    model(x)
    model.save(folder / "net.keras")
    (folder / "net.py").write_text(CODE.format(answer))
    bundler = TensorFlowBundler(folder / "bundle", 1)
    bundler.read(identify(folder / "net.keras"), Options(custom_objects=Path(folder, "net.py")))
    return model, bundler._bundle.manifest, bundler


@pytest.mark.parametrize("library", ["keras", "tf_keras"])
def test_only_inputs_that_the_model_computes_with_as_integers_are_strict(library):
    answer = """[
        self.table((x["user"] * 999 + x["item"]) % 1000),
        self.dense(x["price"][:, :1]) + self.steps(x["price"][..., None]),
        tf.cast(x["time"] - 1700000000, "float32"),
        tf.cast(x["hour"] % 24, "float32"),
    ]"""
    model = subclass(library, answer)
    model(dict.fromkeys(["user", "item", "price", "time", "hour"], tf.ones((2, 1))))
    specs, exact = typed_inputs(model)
    assert {name for name, spec in specs.items() if spec.dtype == "int64"} == {"user", "item"}
    assert exact == {"time", "hour"}


@pytest.mark.parametrize("library", ["keras", "tf_keras"])
def test_a_declared_float_input_rounds_as_in_keras(library):
    keras = importlib.import_module(library)
    model = keras.Sequential([keras.Input((1,), name="x"), keras.layers.Lambda(lambda x: x % 7)])
    assert typed_inputs(model) == ({"x": tf.TensorSpec((None, 1))}, set())


@pytest.mark.parametrize(
    ("answer", "x", "options"),
    [
        ("self.table((x * 999) % 1000)", np.array([[123456789], [BIG], [2**40 + 1]]), {}),
        ("x - 1.0", np.array([[1 + 1e-12]]), {"dtype": "float64"}),
    ],
)
def test_a_saved_subclass_gets_what_keras_would_give_it(answer, x, options, tmp_path):
    model, manifest, bundler = read(answer, x, tmp_path, **options)
    feed, _ = manifest.signatures["serving_default"].validate(x.tolist())
    (got,) = bundler.run("serving_default", feed).values()
    np.testing.assert_allclose(got, model(x), rtol=1e-6)


def test_the_library_and_its_client_both_refuse_to_round(tmp_path):
    answer = "self.table(x[:, 0] % 1000) + self.dense(x[:, 1:])"
    model, manifest, bundler = read(answer, np.ones((1, 2)), tmp_path)
    for signatures in (manifest.signatures, signatures_of(manifest.signature_defs)):
        validate = signatures["serving_default"].validate
        with pytest.raises(InputError, match=f"float32 holds exactly; got {BIG} .* Declare"):
            validate([[BIG, 1]])
        (got,) = bundler.run("serving_default", validate([[1234, 0.1]])[0]).values()
        assert_close(got, model(np.array([[1234, 0.1]])))


def test_a_product_that_the_float_type_would_round_is_refused(tmp_path):
    answer = "self.table((x[:, 0] * 999 + x[:, 1]) % 1000) + self.dense(x[:, 1:])"
    model, manifest, bundler = read(answer, np.ones((1, 2)), tmp_path)

    def saved(x):
        feed, _ = manifest.signatures["serving_default"].validate(x)
        return bundler.run("serving_default", feed).popitem()[1]

    for predict_rows in (saved, Live(model).predict):
        assert_close(predict_rows([[16000, 7]]), model(np.array([[16000, 7]])))
        with pytest.raises(InputError, match="must stay below 16777216"):
            predict_rows([[100001, 7]])


def test_a_live_subclass_gets_whole_ids_or_refuses_them():
    ids = np.array([[123456789, 1], [BIG, 1]])
    hashed, mixed = (subclass("keras", f"self.table(x % 1000){more}") for more in ("", ", x / 2"))
    want, _ = hashed(ids), mixed(ids)
    assert_close(Live(hashed).predict(ids), want)
    live = Live(mixed)
    (shown,) = signatures_of(live.report.signature_defs).values()
    for call in (live.predict, shown.validate):
        with pytest.raises(InputError, match="holds exactly; got 123456789"):
            call(ids)


def over_rest(signature, rows):
    body = json.dumps({"instances": rows}).encode()
    decoder = predict.TableDecoder.of(signature, Limits())
    table, [size] = decoder.decode([body]) if decoder else ({}, [0])
    return table if size else predict.decode_request(body, Limits()).feed(signature)


def over_v2(_, rows):
    tensor = {"name": "x", "datatype": "FP32", "shape": [len(rows), 2], "data": rows}
    return v2_json.decode_request(json.dumps({"inputs": [tensor]}).encode(), None, Limits()).feed


@pytest.mark.parametrize(
    "send",
    [
        lambda _, rows: rows,
        lambda _, rows: np.array(rows),
        lambda _, rows: pd.DataFrame(rows),
        over_rest,
        lambda signature, rows: over_rest(signature, rows * 9000),
        over_v2,
    ],
)
def test_no_way_in_narrows_silently(send):
    def judged(signature, row):
        return signature.validate(send(signature, [row]))[0]["x"][0].tolist()

    for row in ([BIG, 1], [0.5, -BIG], [2**60 + 1, 1]):
        assert judged(PLAIN, row) == np.float32(row).tolist()
        with pytest.raises(InputError, match="holds exactly"):
            judged(EXACT, row)
    assert judged(EXACT, [2**30, 0.1]) == np.float32([2**30, 0.1]).tolist()
    assert judged(PLAIN, [1, -1e300]) == [1, -np.inf]  # as in Keras and TF Serving


@pytest.mark.parametrize("library", ["keras", "tf_keras"])
@pytest.mark.parametrize(
    "answer",
    [
        "tf.function(lambda y: self.table(y * 999 % 1000))(x)",
        "self.table(tf.function(lambda y: tf.function(lambda z: z * 999)(y))(x) % 1000)",
        "self.table(tf.cond(tf.size(x) > 0, lambda: x * 999, lambda: x) % 1000)",
        "self.table(tf.cast(x * 999, 'int64') & 511)",
    ],
)
def test_ids_are_followed_through_functions_branches_and_bit_masks(library, answer):
    model, ids = subclass(library, answer), np.array([[123457], [999999]])
    model(tf.ones((2, 1)))
    assert_close(Live(model).predict(ids), model(ids))


def test_an_input_that_a_function_uses_as_a_number_takes_fractions():
    model = subclass("keras", "tf.function(lambda y: self.dense(y % 7))(x)")
    x = np.float32([[8.5]])
    want = model(x)
    assert_close(Live(model).predict(x), want)
