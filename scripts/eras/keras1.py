"""Has a real Keras 1, or Keras 2 on Theano, build tiny models and record their answers.

    KERAS_BACKEND=theano THEANO_FLAGS=cxx=,optimizer=None python2.7 keras1.py MODEL FOLDER

MODEL names a function below. It runs on Python 2.7 with Keras 0.3.3 to 2.2.4, TensorFlow 0.12.1 or
Theano 0.9 to 1.0, and `h5py<3`. A layer that the release lacks, or cannot run, is left out.
"""

# Python 2.7 has no pathlib, and no unpacking in a list.
# ruff: noqa: PTH103, PTH123, RUF005

import functools
import json
import os
import sys

import h5py
import keras
import numpy as np
from keras import backend as K
from keras import layers as L
from keras import models

THEANO = K._BACKEND == "theano"
SHAPES = {
    "vector": (3,),
    "steps": (5, 2),
    "ids": (5,),
    "image": (5, 6, 2),
    "volume": (3, 4, 3, 2),
}


def fan(table):
    """One output for each row: an input's name, and a function of that input."""
    inputs = {
        name: L.Input(shape, name=name, dtype="int32" if name == "ids" else "float32")
        for name, shape in SHAPES.items()
    }
    used, outputs = set(), []
    for row, (name, apply) in enumerate(table):
        try:
            output = apply(inputs[name])
            if THEANO:  # which checks shapes only when it runs
                models.Model(inputs[name], output).predict(sample(inputs[name]))
        except Exception as error:
            sys.stderr.write(" ".join(["left out row", str(row), repr(error)[:100], "\n"]))
            continue
        used.add(name)
        outputs.append(output)
    return models.Model([inputs[name] for name in sorted(used)], outputs)


def chain(*layers):
    model = models.Sequential()
    for layer in layers:
        model.add(layer)
    return model


def core():
    def pair(x, size=2):
        return [L.Dense(size)(x), L.Dense(size)(x)]

    def steps(x):
        return [x, L.TimeDistributed(L.Dense(2))(x)]

    modes = ("sum", "mul", "ave", "max", "concat", "dot", "cos")
    return fan(
        [("vector", lambda x, mode=mode: L.merge([x, L.Dense(3)(x)], mode=mode)) for mode in modes]
        + [("steps", lambda x, m=m: L.BatchNormalization(0.1, mode=m)(x)) for m in (0, 1, 2)]
        + [
            ("vector", lambda x: L.merge(pair(x), lambda t: t[0] - 2 * t[1], output_shape=(2,))),
            ("steps", lambda x: L.merge(steps(x), mode="dot", dot_axes=(1, 1))),
            ("steps", lambda x: L.merge(steps(x), mode="dot", dot_axes=2)),
            ("steps", lambda x: L.merge([x, x], mode="concat", concat_axis=1)),
            ("image", lambda x: L.merge([x, x], mode="dot", dot_axes=3)),
            ("image", lambda x: L.BatchNormalization(1e-5, axis=1)(x)),
            ("image", lambda x: L.BatchNormalization(mode=2, axis=1)(x)),
            ("vector", lambda x: L.Dense(2, bias=False, activation="hard_sigmoid")(x)),
            ("vector", lambda x: L.Highway(activation="softsign", W_regularizer="l2")(x)),
            ("vector", lambda x: L.Highway(bias=False)(x)),
            ("vector", lambda x: L.MaxoutDense(2, nb_feature=3)(x)),
            ("steps", lambda x: L.TimeDistributedDense(3, activation="softmax")(x)),
            ("steps", lambda x: L.PReLU()(x)),
            ("image", lambda x: L.PReLU(shared_axes=[1, 2])(x)),
            ("steps", lambda x: L.SReLU()(x)),
            ("image", lambda x: L.SReLU(shared_axes=2)(x)),
            ("steps", lambda x: L.ParametricSoftplus()(x)),
            ("steps", lambda x: L.ThresholdedReLU(0.2)(L.LeakyReLU(-2.0)(L.ELU(0.7)(x)))),
            ("vector", lambda x: L.GaussianNoise(1.0)(L.GaussianDropout(0.5)(L.Dropout(0.5)(x)))),
            ("vector", lambda x: L.RepeatVector(2)(L.ActivityRegularization(0.1)(L.ELU()(x)))),
            ("image", lambda x: L.Reshape((-1, 4))(L.Flatten()(L.Permute((3, 1, 2))(x)))),
            ("steps", lambda x: L.Convolution1D(3, 2, activation="tanh")(x)),
        ]
    )


def recurrent():
    def masked(x):
        return L.Embedding(7, 2, mask_zero=True, dropout=0.2)(x)

    def both(layer, mode):
        return L.Bidirectional(layer(2, return_sequences=True), merge_mode=mode)

    def joined(x, mode):
        return L.GRU(2, consume_less="gpu")(L.merge([masked(x), L.Embedding(7, 2)(x)], mode=mode))

    def video(ordering, border):
        return L.ConvLSTM2D(2, 2, 3, dim_ordering=ordering, border_mode=border, go_backwards=True)

    return fan(
        [
            ("steps", lambda x: L.LSTM(2, dropout_W=0.3, dropout_U=0.3, go_backwards=True)(x)),
            ("steps", lambda x: L.LSTM(2, consume_less="gpu", inner_activation="sigmoid")(x)),
            ("steps", lambda x: L.GRU(2, consume_less="mem", unroll=True)(x)),
            ("steps", lambda x: L.SimpleRNN(2, activation="relu")(L.Masking(0.0)(x))),
            ("ids", lambda x: both(L.GRU, "ave")(masked(x))),
            ("ids", lambda x: L.TimeDistributed(L.Dense(2))(both(L.SimpleRNN, "mul")(masked(x)))),
            ("ids", lambda x: joined(x, "sum")),
            ("ids", lambda x: joined(x, "concat")),
            ("image", lambda x: L.TimeDistributed(L.SimpleRNN(2))(x)),
            ("volume", lambda x: video("tf", "same")(x)),
            ("volume", lambda x: video("th", "same")(x)),
        ]
    )


def windows_1d():
    same = {"border_mode": "same"}
    return fan(
        [
            ("steps", lambda x: L.Convolution1D(2, 2, bias=False, **same)(x)),
            ("steps", lambda x: L.Convolution1D(2, 4, subsample_length=2, **same)(x)),
            ("steps", lambda x: L.Convolution1D(2, 3, border_mode="full")(x)),
            ("steps", lambda x: L.AtrousConvolution1D(2, 2, atrous_rate=3, **same)(x)),
            ("steps", lambda x: L.LocallyConnected1D(2, 2, subsample_length=2)(x)),
            ("steps", lambda x: L.MaxPooling1D(4, 2, **same)(x)),
            ("steps", lambda x: L.AveragePooling1D(5, 1, **same)(x)),
            ("steps", lambda x: L.GlobalMaxPooling1D()(L.SpatialDropout1D(0.5)(x))),
            ("steps", lambda x: L.GlobalAveragePooling1D()(L.ZeroPadding1D(2)(x))),
            ("steps", lambda x: L.ZeroPadding1D({"left_pad": 1})(L.UpSampling1D(2)(x))),
            ("steps", lambda x: L.Cropping1D((1, 2))(x)),
        ]
    )


def windows(ordering):
    if hasattr(K, "set_image_dim_ordering"):
        K.set_image_dim_ordering(ordering)
    valid = {"dim_ordering": ordering}
    same = dict(valid, border_mode="same")

    def spread(x, rows, columns, window, **settings):
        size = (rows, columns, 3) if ordering == "tf" else (3, rows, columns)
        layer = L.Deconvolution2D(3, window, 3, (None,) + size, subsample=(2, 2), **settings)
        return layer(x)

    height, width = SHAPES["image"][:2] if ordering == "tf" else SHAPES["image"][1:]
    return fan(
        [
            ("image", lambda x: L.Convolution2D(2, 2, 2, activation="tanh", **valid)(x)),
            ("image", lambda x: L.Convolution2D(2, 3, 2, subsample=(2, 2), **same)(x)),
            ("image", lambda x: L.AtrousConvolution2D(2, 3, 2, atrous_rate=(2, 2), **same)(x)),
            ("image", lambda x: L.SeparableConvolution2D(12, 2, 2, depth_multiplier=2, **same)(x)),
            ("image", lambda x: spread(x, 2 * height, 2 * width - 1, 3, **same)),
            ("image", lambda x: spread(x, 2 * height + 1, 2 * width + 1, 2, **valid)),
            ("image", lambda x: L.LocallyConnected2D(2, 4, 2, subsample=(1, 2), **valid)(x)),
            ("image", lambda x: L.MaxPooling2D((3, 2), (2, 2), **same)(x)),
            ("image", lambda x: L.AveragePooling2D((2, 3), (2, 1), **same)(x)),
            ("image", lambda x: L.ZeroPadding2D((1, 0, 2, 3))(L.UpSampling2D((1, 2))(x))),
            ("image", lambda x: L.Cropping2D(((1, 2), (0, 1)))(L.ZeroPadding2D((1, 2))(x))),
            ("image", lambda x: L.GlobalMaxPooling2D()(L.SpatialDropout2D(0.5)(x))),
            ("image", lambda x: L.GlobalAveragePooling2D()(L.AveragePooling2D(**valid)(x))),
            ("volume", lambda x: L.Convolution3D(2, 2, 3, 2, subsample=(1, 2, 1), **same)(x)),
            ("volume", lambda x: L.MaxPooling3D((2, 3, 2), **same)(x)),
            ("volume", lambda x: L.AveragePooling3D((2, 3, 2), (1, 1, 2), **same)(x)),
            ("volume", lambda x: L.Cropping3D()(L.UpSampling3D((1, 1, 2))(x))),
            ("volume", lambda x: L.GlobalAveragePooling3D()(L.ZeroPadding3D((1, 0, 2))(x))),
            ("volume", lambda x: L.GlobalMaxPooling3D()(L.SpatialDropout3D(0.5)(x))),
        ]
    )


def windows_tf():
    return windows("tf")


def windows_th():
    return windows("th")


def nested():
    """Merges within merges, shared and frozen layers, and models within models."""
    shared = L.Dense(2, activation="tanh")
    x = L.Input((2,))
    normal = L.BatchNormalization()(L.Dense(2, trainable=False)(x))
    block = models.Model(x, L.merge([shared(shared(L.Dense(2)(x))), L.Dense(2)(normal)]))
    deep = chain(L.Dense(2, input_dim=2), L.Dense(2), L.Dense(2))
    inner = chain(L.Merge([deep, chain(L.Dense(2, input_dim=2))], mode="mul"), L.Dense(2))
    a, b = L.Input((2,), name="a"), L.Input((2,), name="b")
    start = chain(L.Dense(2, input_dim=3))
    frame = chain(L.Dense(2, input_dim=2), L.BatchNormalization(), L.Dense(2))
    twice = L.Dense(2)
    branches = [
        models.Model([a, b], inner([a, b])),
        chain(start, twice, block),
        chain(L.TimeDistributed(frame, input_shape=(4, 2)), L.GRU(2, consume_less="gpu"), twice),
    ]
    left = chain(L.Merge(branches, mode="concat"), L.Dense(2))
    right = chain(L.Embedding(7, 2, input_length=3), L.Flatten(), L.Dense(2))
    return chain(L.Merge([left, right]), chain(L.Dense(2, input_dim=2), L.Highway()))


def history():
    """What changed in the course of Keras 1.0."""
    table = [("steps", lambda x, m=m: L.BatchNormalization(0.1, mode=m)(x)) for m in (0, 1, 2)]
    table.append(("steps", lambda x: L.SReLU()(L.Convolution1D(3, 2)(x))))
    table.append(("vector", lambda x: L.Highway()(x)))
    return fan(table)


def oldest():
    """For Keras 0.3."""
    from keras.layers import advanced_activations, convolutional, core, normalization, recurrent

    picture = chain(
        convolutional.Convolution2D(2, 3, 2, border_mode="same", input_shape=(2, 4, 4)),
        advanced_activations.PReLU(),
        convolutional.MaxPooling2D(),
        core.Reshape((4, 2)),
    )
    text = chain(convolutional.Convolution1D(2, 2, input_shape=(5, 3)))
    head = [recurrent.LSTM(3), normalization.BatchNormalization(0.1), core.Highway(), core.Dense(2)]
    return chain(core.Merge([picture, text]), *head)


def theano2():
    """For Keras 2 on Theano."""
    same, first = {"padding": "same"}, {"data_format": "channels_first"}
    both = dict(same, **first)
    return fan(
        [
            ("steps", lambda x: L.Conv1D(2, 3, dilation_rate=2, padding="causal")(x)),
            ("steps", lambda x: L.AveragePooling1D(3, 2, **same)(x)),
            ("image", lambda x: L.Conv2D(2, (2, 3), strides=2, activation="softmax", **both)(x)),
            ("image", lambda x: L.TimeDistributed(L.Conv1D(2, 4, strides=2, **same))(x)),
            ("image", lambda x: L.Conv2DTranspose(3, 3, strides=2, **same)(x)),
            ("image", lambda x: L.Conv2DTranspose(3, (2, 3), strides=(3, 2), **first)(x)),
            ("image", lambda x: L.SeparableConv2D(3, 3, strides=2, depth_multiplier=2, **same)(x)),
            ("image", lambda x: L.DepthwiseConv2D(3, strides=2, depth_multiplier=2, **same)(x)),
            ("image", lambda x: L.DepthwiseConv2D(2)(x)),
            ("volume", lambda x: L.Conv3DTranspose(1, 2, strides=(1, 2, 1))(x)),
            ("volume", lambda x: L.ConvLSTM2D(2, (2, 3), **same)(x)),
            ("vector", lambda x: keras.legacy.layers.Highway()(x)),
            ("vector", lambda x: keras.legacy.layers.MaxoutDense(2)(x)),
            ("vector", lambda x: L.merge([x, L.Dense(3)(x)], mode="cos")),
        ]
    )


def sample(tensor, shape=None):
    shape = [3] + list((shape or tensor._keras_shape)[1:])
    if "int" in str(tensor.dtype):
        values = np.random.randint(1, 7, shape).astype("int32")
    else:
        values = np.random.randn(*shape).astype("float32")
    if len(shape) == 3 or values.dtype == "int32":
        values[0, :2] = values[1, -1] = 0
    return values


def randomise(model):
    """Statistics that must be positive start as ones."""
    weights = model.get_weights()
    draws = [np.random.uniform(-0.9, 0.9, w.shape).astype("float32") for w in weights]
    model.set_weights([draws[n] + 1 if (w == 1).all() else draws[n] for n, w in enumerate(weights)])


def record(build, folder):
    np.random.seed(0)
    model = build()
    randomise(model)
    if build is oldest:
        model.compile("sgd", "mse")
        inputs, outputs = ["convolution2d_input_1", "convolution1d_input_1"], ["dense_1"]
        feed = [np.random.randn(*shape).astype("float32") for shape in [(3, 2, 4, 4), (3, 5, 3)]]
    else:
        feed = [sample(tensor) for tensor in model.inputs]
    answers = model.predict(feed)
    answers = answers if isinstance(answers, list) else [answers]
    if build is not oldest:
        inputs = [tensor._keras_history[0].name for tensor in model.inputs]
        outputs = [tensor._keras_history[0].name for tensor in model.outputs]
    case = {"inputs": inputs, "outputs": outputs, "needs": None, "model": "model.h5"}
    case["written_by"] = {"keras": keras.__version__, "backend": K._BACKEND}
    os.makedirs(folder)
    os.chdir(folder)
    h5py.File = functools.partial(h5py.File, libver="latest")  # half the size
    if hasattr(model, "save"):
        model.save("model.h5")
    else:
        case.update(model="model.json", weights="weights.h5")
        model.save_weights("weights.h5")
        with open("model.json", "w") as file:
            file.write(model.to_json())
    arrays = {"in." + name: feed[n] for n, name in enumerate(inputs)}
    arrays.update({"out." + name: answers[n] for n, name in enumerate(outputs)})
    np.savez_compressed("io.npz", **arrays)
    with open("case.json", "w") as file:
        json.dump(case, file, indent=1, sort_keys=True, separators=(",", ": "))


if __name__ == "__main__":
    record(globals()[sys.argv[1]], sys.argv[2])
