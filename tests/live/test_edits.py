"""What an edit publishes, and what a failed one puts back."""

from contextlib import contextmanager

import numpy as np
import pytest

import hornbill
from tests.support import assert_close

X = np.random.default_rng(0).normal(size=(8, 4)).astype("f4")
Y = X[:, :2] * 2


def network(keras, *middle, optimizer="sgd"):
    layers = keras.layers
    model = keras.Sequential([keras.Input((4,), name="x"), *middle, layers.Dense(2)])
    model.compile(optimizer, "mse")
    return model


@contextmanager
def failing(live, *optimizers):
    with pytest.raises(ZeroDivisionError), live.edit(*optimizers) as model:
        yield model
        raise ZeroDivisionError


def assert_same_weights(got, want):
    for ours, theirs in zip(got, want, strict=True):
        assert_close(ours, theirs)


def test_an_edit_is_published_on_exit_with_its_statistics_and_no_new_trace(keras):
    class Counted(keras.layers.Layer):
        def call(self, x):
            calls.append(x)
            return x

    calls, layers = [], keras.layers
    model = network(keras, layers.BatchNormalization(momentum=0.1), layers.Dropout(0.5), Counted())
    live = hornbill.Live(model)
    before, weights, signature = live.predict(X), live.get_weights(), live.signature()
    with live.edit() as edited:
        edited.fit(X, Y, verbose=0)
        edited.evaluate(X, Y, verbose=0)
        assert_close(live.predict(X), before)
        assert_same_weights(live.get_weights(), weights)
        calls.clear()
    assert not np.allclose(live.predict(X), before)
    assert not calls
    assert live.signature() is signature
    assert_close(live.predict(X), model(X, training=False))
    assert_same_weights(live.get_weights(), model.get_weights())


def test_sparse_updates_never_reach_the_published_table(keras):
    model = keras.Sequential([keras.Input((2,), dtype="int32"), keras.layers.Embedding(5, 3)])
    model.compile("sgd", "mse")
    live, ids = hornbill.Live(model), np.array([[1, 4]], "i4")
    for _ in range(3):
        before = live.predict(ids)
        with live.edit():
            model.train_on_batch(ids, np.ones((1, 2, 3)))
            assert_close(live.predict(ids), before)
        assert_close(live.predict(ids), model(ids))
    with pytest.raises(
        hornbill.InputError, match=r"\(1, 2\): indices.* is not in \[0, 5\)\. Check"
    ):
        live.predict([[1, 5]])


@pytest.mark.parametrize("kind", ["Adam", "Adagrad", "legacy.Adagrad"])
def test_training_after_failed_edits_goes_on_as_if_they_never_were(keras, kind):
    if "legacy" in kind and keras.__name__ == "keras":
        kind = "Nadam"
    home = keras.optimizers.legacy if "legacy" in kind else keras.optimizers
    model, control = (
        network(keras, optimizer=getattr(home, kind.rpartition(".")[2])(0.1)) for _ in range(2)
    )
    live = hornbill.Live(model)
    control.set_weights(live.get_weights())
    for step in range(2):  # the first failure is in the edit that builds the optimizer
        with failing(live):
            model.train_on_batch(X, -Y)
            model.optimizer.learning_rate = 5.0
        assert int(model.optimizer.iterations.numpy()) == step
        assert_same_weights(model.get_weights(), control.get_weights())
        with live.edit():
            model.train_on_batch(X, Y)
        control.train_on_batch(X, Y)
        assert_same_weights(live.get_weights(), control.get_weights())


def test_a_failed_edit_undoes_compile(keras):
    model, control = network(keras), network(keras)
    live, optimizer = hornbill.Live(model), model.optimizer
    control.set_weights(live.get_weights())
    with failing(live):
        model.compile("adam", "mae", metrics=["mse"])
        model.train_on_batch(X, Y)
    assert model.optimizer is optimizer
    with live.edit():
        assert_close(model.train_on_batch(X, Y), control.train_on_batch(X, Y))
    assert_same_weights(live.get_weights(), control.get_weights())


def test_an_optimizer_of_the_users_own_loop_is_restored_when_named(keras):
    model, optimizer = network(keras), keras.optimizers.Adam()
    live = hornbill.Live(model)
    with failing(live, optimizer):
        optimizer.apply_gradients([(w * 0 + 1, w) for w in model.trainable_weights])
    assert int(optimizer.iterations.numpy()) == 0
    assert not any(np.any(v.numpy()) for v in optimizer.variables if len(v.shape))


def test_a_changed_architecture_is_published_whole_or_undone(keras):
    model = network(keras)
    live = hornbill.Live(model)
    before = live.predict(X)
    with failing(live):
        model.layers[-1].activation = keras.activations.relu
        model.add(keras.layers.Dense(7))
    assert_close(model(X), before)
    with live.edit():
        model.layers[-1].activation = keras.activations.tanh
    assert_close(live.predict(X), np.tanh(before))
    with live.edit():
        model.add(keras.layers.Dense(5, name="wide"))
    assert live.signature().outputs["wide"].shape == (None, 5)
    assert_close(live.predict(X), model(X))


def test_adapting_a_layer_is_published(keras):
    scale = keras.layers.Normalization()
    scale.adapt(X)
    model = network(keras, scale)
    live = hornbill.Live(model)
    with live.edit():
        scale.adapt(X * 3 + 1)
    assert_close(live.predict(X), model(X))


def test_a_nested_edit_raises_and_weights_that_do_not_fit_change_nothing(keras):
    live = hornbill.Live(network(keras))
    weights = live.get_weights()
    with live.edit(), pytest.raises(hornbill.ModelError, match="already inside"):
        live.set_weights(weights)
    with pytest.raises(hornbill.InputError, match="get_weights"):
        live.set_weights([weights[0] + 1, np.zeros(9)])
    with live.edit():
        pass
    assert_same_weights(live.get_weights(), weights)


def test_arrays_given_and_taken_are_copies(keras):
    live = hornbill.Live(network(keras))
    given = [np.ones((4, 2), "f4"), np.zeros(2, "f4")]
    live.set_weights(given)
    for array in (*given, *live.get_weights()):
        array += 5
    assert live.predict([[1, 1, 1, 1]]).tolist() == [[4, 4]]


def test_a_subclass_of_model_needs_only_to_have_been_called(keras):
    class Duel(keras.Model):
        def __init__(self):
            super().__init__()
            self.value, self.advantage = keras.layers.Dense(1), keras.layers.Dense(2)

        def call(self, x):
            return self.value(x) + self.advantage(x)

    model = Duel()
    with pytest.raises(hornbill.ModelError, match="record its input shape"):
        hornbill.Live(model)
    model(X)
    live = hornbill.Live(model)
    signature = live.signature()
    with live.edit():
        model.compile("adam", "mse")
        model.fit(X, Y, verbose=0)
    assert live.signature() is signature
    assert_close(live.predict(X[:3]), model(X[:3]))
