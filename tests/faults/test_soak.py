"""The soak's detectors can fail."""

from collections import Counter
from threading import Event
from types import SimpleNamespace

import numpy as np
import pytest

from soak import models
from soak.client import Client
from soak.models import answer
from soak.verdict import Kill, Loss, judge
from soak.wires import Cut, Hung, Refused

GOOD = Counter(right=9, refused=1)
FLAT = [{"tree": 100e6, "spared": 10e6}] * 2
KILLS = [Kill(stopped=10, gone=11, connections={"REST": 1, "gRPC": 0})]
INSIDE = Loss("REST", since=9, noticed=11)


def failures(counts=GOOD, losses=(), memory=FLAT):
    return [line.what for line in judge(counts, losses, KILLS, memory) if not line.passed]


def test_a_kill_excuses_only_what_was_inside_the_worker():
    assert failures(losses=[INSIDE]) == []
    for losses in (
        [INSIDE] * 2,
        [Loss("gRPC", 9, 11)],
        [Loss("REST", 8, 9)],
        [Loss("REST", 12, 13)],
    ):
        assert failures(losses=losses) == ["other failures"]


def test_a_leak_shows_even_in_a_small_process():
    assert failures(memory=[FLAT[0], {"tree": 106e6, "spared": 10e6}]) == ["memory, tree"]
    assert failures(memory=[FLAT[0], {"tree": 101e6, "spared": 11e6}]) == ["memory, spared"]


def test_a_text_gets_the_ids_that_keras_gives_it():
    from tensorflow.keras.preprocessing.text import Tokenizer
    from tensorflow.keras.utils import pad_sequences

    random, tokenizer = np.random.default_rng(0), Tokenizer(oov_token="<OOV>")
    tokenizer.word_index = models._word_index(1)
    texts = [text for _ in range(50) for text in models.some_rows(models.TEXT, random)]
    rows = tokenizer.texts_to_sequences(texts)
    assert min(map(len, rows)) == 0 and max(map(len, rows)) > models.WIDTH
    padded = pad_sequences(rows, models.WIDTH, padding="post", truncating="post")
    assert [models._ids(text, 1) for text in texts] == padded.tolist()


def with_another_versions_words(name, x):
    """What a server would answer if it swapped the text model and kept the old tokenizer."""
    if name != models.TEXT:
        return answer(name, 2, x)
    first, second, table = models._weights(name, 0)
    return np.tanh(table[np.array([models._ids(text, 1) for text in x])] @ first) @ second


def fail(error):
    raise error


@pytest.mark.parametrize(
    ("reply", "found"),
    [
        (lambda name, x: (answer(name, 2, x), 2), []),
        (lambda name, x: (answer(name, 3, x), None), []),
        (lambda name, x: (answer(name, 2, x) * 1.01, 2), ["wrong"]),
        (lambda name, x: (answer(name, 2, x)[::-1], 2), ["wrong"]),
        (lambda name, x: (answer(name, 3, x), 2), ["wrong"]),
        (lambda name, x: (answer(name, 1, x), 1), ["wrong"]),  # retired already
        (lambda name, x: (np.r_[answer(name, 2, x)[:1], answer(name, 3, x)[1:]], None), ["wrong"]),
        (lambda name, x: (with_another_versions_words(name, x), 2), ["wrong"]),
        (lambda name, x: fail(Hung()), ["hung"]),
        (lambda name, x: fail(Cut()), ["other failures"]),
        (lambda name, x: fail(Refused()), ["other failures"]),
    ],
)
def test_a_client_judges_each_reply(reply, found):
    stop = Event()

    class Wire:
        transport = "gRPC"
        abandon = close = __init__ = lambda *_: None

        def encode(self, name, key, x):
            return [x, key, None, None]

        def send(self, name, body):
            if client.counts.total() > 100:
                stop.set()
            if len(body) != 4 or body[1] != models.input_name(name):
                raise Refused
            if body[0].dtype != object and body[0].shape[1:] != (models.WIDTH,):
                raise Refused
            return reply(name, body[0])

    versions = {"available": Counter(models.NAMES * 2), "published": Counter(models.NAMES * 3)}
    client = Client(0, Wire, SimpleNamespace(ports={}, folder="/srv", **versions), 0, stop)
    client.run()
    assert failures(client.counts + GOOD, client.losses) == found
