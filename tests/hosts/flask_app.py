"""Models loaded and used at the top of a Flask file, with no hook of any server's."""

import os

import flask

from tests.hosts import engines

models = engines.load()
assert engines.right(models) == engines.ALL
engines.use_from_a_loop(models)
app = flask.Flask(__name__)


@app.get("/")
def answer():
    engines.use_from_a_loop(models)
    return {"pid": os.getpid(), "right": engines.right(models)}
