"""Two models behind Flask, with any number of threads and workers.

FIRST_MODEL=old.h5 SECOND_MODEL=new.keras gunicorn --preload --workers 4 --threads 8 flask_app:app
curl localhost:8000/first --json '[[5.1, 3.5, 1.4, 0.2]]'
"""

import os

from flask import Flask, request

import hornbill

app = Flask(__name__)
models = {
    "first": hornbill.load(os.environ["FIRST_MODEL"]),
    "second": hornbill.load(os.environ["SECOND_MODEL"]),
}


@app.post("/<any(first, second):name>")
def predict(name):
    return models[name].predict(request.json).tolist()


@app.errorhandler(hornbill.InputError)
def refuse(error):
    return {"error": str(error)}, 400
