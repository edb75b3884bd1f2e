"""A SavedModel with a signature of each kind that a client can meet.  usage: kinds.py FOLDER"""

import sys

import tensorflow as tf

from tests.server.grpc.support import DTYPES

tf1 = tf.compat.v1


def signature(inputs, outputs):
    describe = tf1.saved_model.build_tensor_info
    sides = ({name: describe(item) for name, item in side.items()} for side in (inputs, outputs))
    return tf1.saved_model.build_signature_def(*sides, "tensorflow/serving/predict")


def echo(dtypes):
    inputs = {name: tf1.placeholder(name.replace("object", "string")) for name in dtypes}
    return signature(inputs, {name: tf.identity(item) for name, item in inputs.items()})


def signatures():
    x = tf1.placeholder(tf.float32, [None, 2])
    a, b = tf1.placeholder(tf.float32, [None]), tf1.placeholder(tf.int64, [None])
    pair = signature({"a": a, "b": b}, {"sum": a + tf.cast(b, tf.float32), "twice": 2 * b})
    pair.defaults["b"].CopyFrom(tf.make_tensor_proto([100], tf.int64))

    text = tf1.placeholder(tf.string, [None])
    parsed = tf.io.parse_example(text, {name: tf.io.FixedLenFeature([1], "float") for name in "xk"})
    value = parsed["x"] * parsed["k"]
    scores = tf.concat([value, -value], 1)
    classes = tf.tile([["up", "döwn"]], [tf.size(text), 1])

    total = tf1.get_variable("total", initializer=0, use_resource=True)
    ragged = tf.RaggedTensor.from_tensor(x)
    return {
        "serving_default": signature({"x": x}, {"y": x / 2 + 2}),
        "pair": pair,
        "echo": echo(DTYPES),
        "complex": echo(["complex64", "complex128"]),
        "text": signature({"text": text}, {"text": tf.identity(text), "text_bytes": text + "!"}),
        "count": signature({}, {"total": tf.identity(total.assign_add(1))}),
        "classify": signature({"inputs": text}, {"classes": classes, "scores": scores}),
        "scores": signature({"inputs": text}, {"scores": scores}),
        "regress": signature({"inputs": text}, {"outputs": value}),
        "wide": signature({"inputs": text}, {"outputs": scores}),
        "sparse": signature({"x": x}, {"y": tf.sparse.from_dense(x)}),
        "ragged": signature({"x": x}, {"y": ragged}),
    }


if __name__ == "__main__":
    with tf.Graph().as_default(), tf1.Session() as session:
        definitions = signatures()
        session.run(tf1.global_variables_initializer())
        builder = tf1.saved_model.Builder(sys.argv[1])
        builder.add_meta_graph_and_variables(session, ["serve"], definitions)
        builder.save()
