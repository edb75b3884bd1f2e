"""A Celery task on the default pool, which forks after the model is loaded.

MODEL=model.keras REDIS_URL=redis://localhost celery --app celery_app worker
celery --broker redis://localhost call predict --args '[[[5.1, 3.5, 1.4, 0.2]]]'
"""

import os

from celery import Celery

import hornbill

app = Celery(broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
model = hornbill.load(os.environ["MODEL"])


@app.task(name="predict")
def predict(rows):
    return model.predict(rows).tolist()
