"""Answers with the model at $MODEL."""

import os

import flask

import hornbill

model = hornbill.load(os.environ["MODEL"])
app = flask.Flask(__name__)


@app.post("/")
def answer():
    return model.predict(flask.request.json).tolist()
