"""The range of each column, held against what TensorFlow itself answers and refuses."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from hornbill import InputError, Signature, TensorSpec
from hornbill.core.options import Options
from hornbill.formats.sources import identify
from hornbill.tf.bundler import TensorFlowBundler
from hornbill.tf.graph.frozen import Frozen
from hornbill.tf.graph.ids import column_ranges, covered_nodes

tf1, ops = tf.compat.v1, keras.ops
TABLE = np.ones((300, 2), np.float32)
TEN, FOUR, WRAPPED = range(10), range(4), range(-10, 10)
BORDERS = [-11, -10.5, -10, -5, -4, -1, -0.5, 0, 3, 3.5, 4, 9, 9.5, 10, 255]


def look_up(ids, rows=10):
    return tf.gather(TABLE[:rows], tf.cast(ids, "int32"))


def in_old_branch(x):
    tf1.disable_control_flow_v2()
    try:
        return in_branch(x)
    finally:
        tf1.enable_control_flow_v2()


def in_branch(x):
    return tf.cond(x[0, 0] > 0, lambda: look_up(x[:, 1]), lambda: tf.zeros((1, 2)))


def agrees(signature, run, shape):
    """Puts each border at each place. Returns the columns in which TensorFlow refused a value."""
    spec, refusing = signature.inputs["x"], set()
    for place in np.ndindex(shape):
        for value in BORDERS:
            x = np.zeros(shape, spec.dtype)
            x[place] = np.array(int(value) if spec.dtype.kind != "f" else value).astype(spec.dtype)
            try:
                run(x)
            except (tf.errors.InvalidArgumentError, InputError):
                refusing.add(place[-1])
                if spec.column_ids and spec.column_ids[place[-1]]:
                    with pytest.raises(InputError, match=f"in column {place[-1]};"):
                        signature.validate(x)
            else:
                signature.validate(x)
    return refusing


def check(function, expected, dtype="float32", shape=(None, 3)):
    with tf.Graph().as_default() as graph:
        x = tf1.placeholder(dtype, shape)
        ys = [tf.identity(y) for y in tf.nest.flatten(function(x))]
    frozen = Frozen(graph.as_graph_def(), {"x": x.name}, {y.name: y.name for y in ys})
    found = column_ranges(frozen).get("x", ())
    assert found == expected
    spec = TensorSpec(np.dtype(dtype), shape, column_ids=found)
    with tf1.Session(graph=graph) as session:
        run, sizes = session.make_callable(ys, [x]), tuple(size or 2 for size in shape)
        refusing = agrees(Signature("s", {"x": spec}, {}), run, sizes)
    assert refusing >= {column for column, ids in enumerate(found) if ids}
    return frozen


@pytest.mark.parametrize(
    "middle",
    [
        lambda x: x[:, 1],
        lambda x: x[..., -2:-1],
        lambda x: x[:, ::-1][:, 1:][:, 0, None][:, 0],
        lambda x: tf.slice(x, [0, 1], [-1, 1]),
        lambda x: tf.split(x, 3, axis=-1)[1],
        lambda x: ops.split(x, [1, 2], axis=1)[1],
        lambda x: tf.unstack(x, axis=1)[1],
        lambda x: tf.unstack(tf.transpose(tf.cast(x, "int32")))[1],
        lambda x: tf.gather(x, 1, axis=1),
        lambda x: tf.gather(x, [2, 1], axis=-1)[:, 1],
        lambda x: ops.take(x, [-2], axis=1),
        lambda x: tf.reshape(x, [-1, 1, 3, 1])[:, 0, 1],
        lambda x: tf.squeeze(tf.expand_dims(x, 1)[:, :, 1:2], 2),
        lambda x: tf.reshape(x[:, 1:2], [-1]),
    ],
)
def test_ways_to_take_a_column(middle):
    check(lambda x: look_up(middle(x)), (None, TEN, None))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: [look_up(x[:, 0]), look_up(x[:, 2], 4), x[:, 1]], (TEN, None, FOUR)),
        (lambda x: [look_up(x[:, :2]), look_up(x[:, 1], 4)], (TEN, FOUR, None)),
        (lambda x: [look_up(x), look_up(x[:, 1], 4), look_up(x[:, 2], 99)], (TEN, FOUR, TEN)),
        (lambda x: ops.take(TABLE[:10], ops.cast(x[:, 1:], "int32"), 0), (None, WRAPPED, WRAPPED)),
        (
            lambda x: [ops.take(TABLE[:4], ops.cast(x, "int32")[:, 0], 0), look_up(x[:, 0])],
            (FOUR, None, None),
        ),
        (lambda x: [look_up(x[:, 0]), tf.one_hot(tf.cast(x, "int32"), 2)], (TEN, None, None)),
    ],
)
def test_several_tables(function, expected):
    check(function, expected)


@pytest.mark.parametrize(
    "function",
    [
        look_up,  # which `ids` covers
        lambda x: look_up(x[0, 1]),
        lambda x: look_up(x[:1000, 1]),
        lambda x: look_up(x[::2, 1]),
        lambda x: look_up(tf.gather(x, [0])[:, 1]),
        lambda x: look_up(tf.reshape(x, [3, -1])[1]),
        lambda x: look_up(tf.reshape(x, [-1])[1::2]),
        lambda x: look_up(x[:, tf.shape(x)[0] % 3]),
        lambda x: look_up(tf.gather(x, [1, 2], axis=1, batch_dims=1)),
        lambda x: look_up(x[:, 1:1]),
        lambda x: look_up(x[:, 0] + x[:, 1]),
        lambda x: look_up(tf.cast(x[:, 1], "float16")),
        lambda x: tf.gather(TABLE[:10, :0], tf.cast(x[:, 1], "int32")),
        lambda x: tf.shape(look_up(x[:, 1]))[1],
        in_branch,
        in_old_branch,
    ],
)
def test_nothing_is_claimed_without_proof(function):
    check(function, ())


@pytest.mark.parametrize(
    ("function", "expected", "dtype", "shape"),
    [
        (lambda x: look_up(x[..., 1]), (None, TEN), "int32", (None, None, 2)),
        (lambda x: look_up(tf.reshape(x, [-1, 2])[:, 0]), (TEN, None), "uint8", (None, 2, 2)),
        (lambda x: look_up(x[0, 1]), (None, TEN), "int32", (1, 2)),
        (lambda x: ops.take(TABLE[:10], x[:, 1], 0), (None, WRAPPED), "int64", (None, 2)),
        (lambda x: look_up(x[:, 1]), (), "int64", (None, 2)),  # 2**32 is cast to 0
        (lambda x: look_up(x[:, 0, 1]), (), "int32", (None, 2, 2)),
        (lambda x: look_up(tf.transpose(x, [0, 2, 1])[..., 1]), (), "int32", (None, 2, 2)),
        (lambda x: look_up(x[:, 1]), (), "int32", (None, None)),
    ],
)
def test_other_types_and_shapes(function, expected, dtype, shape):
    check(function, expected, dtype, shape)


def test_the_graph_keeps_its_own_guard():
    assert not covered_nodes(check(lambda x: look_up(x[:, 1]), (None, TEN, None)))


def studied(path, folder):
    """The default signature as a first load finds it, and a function that runs TensorFlow."""
    bundler = TensorFlowBundler(folder, threads=1)
    bundler.read(identify(path), Options(trust=True))
    signature, _ = bundler.study("serving_default", convert=True)
    return signature, lambda x: bundler.run("serving_default", {"x": x})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("library", "name", "expected"),
    [(keras, "m.keras", (WRAPPED, None, range(-4, 4))), (tf_keras, "m.h5", (TEN, None, FOUR))],
    ids=["keras3", "keras2"],
)
def test_a_recommender(library, name, expected, tmp_path):
    layers, x = library.layers, library.Input((3,), name="x")
    last = layers.Lambda(lambda x: x[:, 2:], output_shape=(1,))(x)
    item = layers.Flatten()(layers.Embedding(4, 2)(last))
    parts = [layers.Embedding(10, 2)(x[:, 0]), x[:, 1:2], item]
    library.Model(x, layers.Dense(1)(layers.Concatenate()(parts))).save(tmp_path / name)
    signature, run = studied(tmp_path / name, tmp_path / "bundle")
    assert signature.inputs["x"].column_ids == expected
    assert agrees(signature, run, (2, 3)) == {0, 2}


@pytest.mark.slow
def test_a_lookup_that_xla_compiles_answers_any_id(tmp_path):
    module, spec = tf.Module(), tf.TensorSpec((None, 3), name="x")
    module.call = tf.function(lambda x: look_up(x[:, 1]), input_signature=[spec], jit_compile=True)
    tf.saved_model.save(module, tmp_path / "model", module.call)
    assert not agrees(*studied(tmp_path / "model", tmp_path / "bundle"), (1, 3))
