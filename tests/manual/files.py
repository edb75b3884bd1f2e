"""The files that the manual's examples name.  usage: files.py FOLDER

A format is told by content and the cache is keyed by it, so copies of one model under many names
share a first load.
"""

import pickle
import shutil
import sys
from pathlib import Path

import joblib
import keras
import numpy as np
import pandas as pd
import tensorflow as tf
import tf_keras
from keras import layers
from PIL import Image
from sklearn.preprocessing import LabelEncoder, OneHotEncoder, StandardScaler

random = np.random.default_rng(0)
v1 = tf.compat.v1


def copy(source, *names):
    for name in names:
        (source.parent / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, source.parent / name)


def table(folder):
    features = keras.Input((4,), name="features")
    code = layers.Dropout(0.5)(layers.Dense(8, activation="tanh", name="code")(features))
    keras.Model(features, layers.Dense(3, activation="softmax")(code)).save(folder / "model.h5")
    names = ["model.keras", "churn.h5", "reviews.h5"]
    copy(folder / "model.h5", *names, "autoencoder.keras", "models/churn/1/churn.h5")
    rows = [",".join(f"{value:.2f}" for value in row) for row in random.normal(size=(24, 4))]
    (folder / "held_out.csv").write_text("\n".join(["a,b,c,d", *rows]))
    accounts = [f"{random.integers(9999)},{row}" for row in rows]
    (folder / "customers.csv").write_text("\n".join(["account,a,b,c,d", *accounts]))


def texts(folder):
    """The table's model takes four ids as well as four features. Its answers are the labels."""
    words = ["a", "fine", "dull", "film", "plot", "cast"]
    reviews = [" ".join(random.choice(words, random.integers(1, 7))) for _ in range(60)]
    tokenizer = tf_keras.preprocessing.text.Tokenizer()
    tokenizer.fit_on_texts(reviews)
    (folder / "tokenizer.pickle").write_bytes(pickle.dumps(tokenizer))
    ids = tf_keras.utils.pad_sequences(tokenizer.texts_to_sequences(reviews), 4, padding="post")
    classes = np.argmax(keras.models.load_model(folder / "reviews.h5")(ids.astype("f4")), 1)
    rows = [f"{review},{label}" for review, label in zip(reviews, classes, strict=True)]
    (folder / "reviews.csv").write_text("\n".join(["review,label", *rows]))


def fitted(folder):
    """What prepared the four numbers of churn.h5."""
    towns = OneHotEncoder().fit(pd.DataFrame({"town": ["Oslo", "Rome"]}))
    names = ["age", "gender", *towns.get_feature_names_out()]
    scaler = StandardScaler().fit(pd.DataFrame([[20, 0, 1, 0], [60, 1, 0, 1]], columns=names))
    joblib.dump(scaler, folder / "scaler.pkl")
    joblib.dump(LabelEncoder().fit(["female", "male"]), folder / "gender.pkl")
    joblib.dump(towns, folder / "town.pkl")


def pictures(folder):
    """Cats are reddish and dogs are bluish, which the network has learned."""
    classes = np.arange(128) % 2  # int8 needs a hundred samples
    pixels = random.integers(0, 128, (128, 8, 8, 3), np.uint8)
    pixels[np.arange(128), :, :, 2 * classes] += 127
    for number, picture in enumerate(pixels):
        path = folder / "photos" / ["cat", "dog"][classes[number]] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(path)
    Image.fromarray(pixels[0]).save(folder / "cat.jpg")
    (folder / "labels.txt").write_text("cat\ndog\n")
    photo = keras.Input((8, 8, 3), name="photo")
    maps = layers.Conv2D(8, 3, activation="tanh", name="block3_conv1")(photo)
    pooled = layers.GlobalAveragePooling2D()(maps)
    model = keras.Model(photo, layers.Dense(2, activation="softmax", name="predictions")(pooled))
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    for _ in range(25):
        model.train_on_batch(pixels / 255, classes)
    model.save(folder / "pets.keras")
    copy(folder / "pets.keras", "pets.h5", "vgg16.h5", "models/pets/1/pets.keras")


def stream(folder):
    x = keras.Input(batch_shape=(1, 5, 2), name="x")
    y = layers.Dense(1, name="y")(layers.LSTM(4, stateful=True, name="lstm")(x))
    keras.Model(x, y).save(folder / "stream.h5")


def with_lambda(folder):
    scale = tf_keras.layers.Lambda(lambda x: x, name="lambda_1", input_shape=(2,))
    tf_keras.Sequential([scale]).save(folder / "scaling.h5")


def graphs(folder):
    weights = random.normal(size=(4, 3)).astype("f4")
    with tf.Graph().as_default() as graph:
        features = tf.identity(2 * v1.placeholder(tf.float32, [None, 4]), name="features")
        tf.nn.softmax(features @ weights, name="scores")
    (folder / "frozen.pb").write_bytes(graph.as_graph_def().SerializeToString())
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 4], name="x")
        kept = tf.nn.dropout(x, 1 - v1.placeholder(tf.float32, [], name="keep_prob"))
        tf.matmul(kept, v1.Variable(weights), name="scores")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(folder / "model.ckpt"), global_step=1000)


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(exist_ok=True)
    keras.utils.set_random_seed(0)
    for make in (table, fitted, pictures, stream, with_lambda, graphs, texts):
        make(target)
