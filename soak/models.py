"""The served models, and their right answers from NumPy.  usage: python -m soak.models FOLDER

All have the same two layers. `fast` converts, and so does `text`, which takes strings through a
tokenizer. The others end in a Bessel function, which only TensorFlow has. Odd and even versions
have other weights and other ids for the words, and `spared` never gets a second version.
"""

import json
import re
import sys
from functools import cache
from pathlib import Path

import numpy as np

NAMES = FAST, HEAVY, SPARED, TEXT = "fast", "tensorflow", "spared", "text"
ON_TENSORFLOW = HEAVY, SPARED
WIDTH = 16

_WORDS = ["café", "über", "кино", "映画", *(f"word{number}" for number in range(40))]
_PADDING, _UNKNOWN = 0, 1
_SETTINGS = 'model = "model"\ntokenizer = "words.json"\npadding = "post"\ntruncating = "post"\n'


def source(folder, name, version):
    return folder / f"{name}-{version % 2}"


def input_name(name):
    return "text" if name == TEXT else "x"


def some_rows(name, random):
    """One to eight rows for this model."""
    count = random.integers(1, 9)
    if name == TEXT:
        return np.array([_some_text(random) for _ in range(count)], object)
    return random.normal(size=(count, WIDTH)).astype("f4")


def answer(name, version, x):
    first, second, table = _weights(name, version % 2)
    if name == TEXT:
        x = table[np.array([_ids(text, version % 2) for text in x])]
    y = np.tanh(x.astype("f8") @ first) @ second
    return np.i0(y) * np.exp(-np.abs(y)) if name in ON_TENSORFLOW else y


def is_right(name, version, x, y):
    """Whether every row of `y` is what this one version answers to `x`."""
    right = answer(name, version, x)
    return np.shape(y) == right.shape and np.allclose(y, right, rtol=1e-4, atol=1e-5)


@cache
def _weights(name, parity):
    """The two layers, and a number for each word's id."""
    random = np.random.default_rng([NAMES.index(name), parity])
    shapes = (WIDTH, 64), (64, 4), len(_WORDS) + 2
    return [random.normal(0, 0.3, shape).astype("f4") for shape in shapes]


@cache
def _word_index(parity):
    words = _WORDS if parity else _WORDS[::-1]
    return {"<OOV>": _UNKNOWN} | {word: number for number, word in enumerate(words, 2)}


def _some_text(random):
    """Perhaps empty or too long, with capitals, punctuation and a word that no version knows."""
    words = random.choice([*_WORDS, "unheard"], random.integers(WIDTH + 8)).tolist()
    words = [word.upper() if random.random() < 0.2 else word for word in words]
    return "".join(map(str.__add__, words, random.choice([" ", ", ", "!\n", '"'], len(words))))


def _ids(text, parity):
    """What Keras's `Tokenizer` and `pad_sequences` make of a text from `_some_text`."""
    ids = [_word_index(parity).get(word, _UNKNOWN) for word in re.findall(r"\w+", text.lower())]
    return (ids + [_PADDING] * WIDTH)[:WIDTH]


def _save(folder, name, version):
    import tensorflow as tf

    root, target = tf.Module(), source(folder, name, version)
    root.weights = first, second, table = [*map(tf.Variable, _weights(name, version % 2))]
    spec = tf.TensorSpec([None, WIDTH], tf.int32 if name == TEXT else tf.float32)

    @tf.function(input_signature=[spec], autograph=False)
    def run(x):
        y = tf.tanh((tf.gather(table, x) if name == TEXT else x) @ first) @ second
        return {"y": tf.math.bessel_i0e(y) if name in ON_TENSORFLOW else y}

    tf.saved_model.save(root, str(target / "model" if name == TEXT else target), run)
    if name == TEXT:
        (target / "words.json").write_text(json.dumps(_word_index(version % 2)))
        (target / "hornbill.toml").write_text(_SETTINGS)


if __name__ == "__main__":
    for name in NAMES:
        for version in [1] if name == SPARED else [1, 2]:
            _save(Path(sys.argv[1]), name, version)
