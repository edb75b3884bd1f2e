"""Answers with the model at $MODEL, which is loaded on import, or with $LAZY by a request."""

import os
from functools import cache

import flask

import hornbill

model = cache(lambda: hornbill.load(os.environ["MODEL"]))
if "LAZY" not in os.environ:
    model()
app = flask.Flask(__name__)


@app.post("/")
def answer():
    return model().predict(flask.request.json).tolist()
