"""Models loaded before Celery forks, and others loaded inside a task."""

import os

from celery import Celery

from tests.hosts import engines

models = engines.load()
assert engines.right(models) == engines.ALL
app = Celery(broker=os.environ["BROKER"], backend=os.environ["BROKER"])


@app.task(name="inherited")
def inherited():
    return os.getpid(), engines.right(models)


@app.task(name="own")
def own():
    loaded = engines.load()
    try:
        return os.getpid(), engines.right(loaded)
    finally:
        engines.close(loaded)
