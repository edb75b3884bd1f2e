"""A DQN agent that learns inside its request handlers, while other threads ask it to act.

gunicorn --workers 1 --threads 8 dqn_agent:app
curl localhost:8000/act --json '{"state": [1, 0, 0, 0]}'
curl localhost:8000/learn --json '{"state": [1, 0, 0, 0], "action": 1, "reward": 0,
                                   "next_state": [0, 1, 0, 0], "done": false}'
"""

import itertools
import random
from collections import deque

import keras
import numpy as np
from flask import Flask, request

import hornbill

FEATURES, ACTIONS = 4, 2
DISCOUNT, BATCH, COPY_EVERY = 0.8, 32, 20


def network():
    layers = [keras.layers.Dense(32, "relu"), keras.layers.Dense(ACTIONS)]
    model = keras.Sequential([keras.Input((FEATURES,)), *layers])
    model.compile(keras.optimizers.Adam(0.01), "mse")
    return model


app = Flask(__name__)
agent, target = hornbill.Live(network()), hornbill.Live(network())
target.set_weights(agent.get_weights())
memory, steps = deque(maxlen=10_000), itertools.count(1)


@app.post("/act")
def act():
    values = agent.predict([request.json["state"]])[0]  # never waits for training
    return {"action": int(values.argmax()), "values": values.tolist()}


@app.post("/learn")
def learn():
    memory.append(checked(request.json))
    batch = random.choices(memory, k=BATCH)
    states, actions, rewards, next_states, done = map(np.array, zip(*batch, strict=True))
    returns = rewards + DISCOUNT * ~done * target.predict(next_states).max(axis=1)
    with agent.edit() as model:
        wanted = agent.predict(states)
        wanted[np.arange(BATCH), actions] = returns
        loss = model.train_on_batch(states, wanted)
        if not np.isfinite(loss):  # raising undoes the step
            raise FloatingPointError("Training diverged.")
    if next(steps) % COPY_EVERY == 0:
        target.set_weights(agent.get_weights())
    return {"loss": float(loss)}


def checked(step):
    """A bad step that got into the memory would spoil every batch that drew it."""
    try:
        states = np.array([step["state"], step["next_state"]], "float32").reshape(2, FEATURES)
        action, reward = range(ACTIONS).index(step["action"]), float(step["reward"])
        np.asarray_chkfinite([*states.flat, reward])
        return states[0], action, reward, states[1], bool(step["done"])
    except (KeyError, TypeError, ValueError) as error:
        raise hornbill.InputError(f"That is not a valid step: {error!r}") from None


@app.errorhandler(hornbill.InputError)
def refuse(error):
    return {"error": str(error)}, 400
