"""Models loaded before Celery forks, and others loaded inside a task."""

import json
import os

import redis
from celery import Celery

from tests.hosts import engines

models = engines.load()
assert engines.right(models) == engines.ALL
app = Celery(broker=os.environ["BROKER"])


def report(models):
    with redis.from_url(os.environ["BROKER"]) as store:
        store.rpush("reports", json.dumps([os.getpid(), engines.right(models)]))


@app.task(name="inherited")
def inherited():
    report(models)


@app.task(name="own")
def own():
    loaded = engines.load()
    report(loaded)
    engines.close(loaded)
