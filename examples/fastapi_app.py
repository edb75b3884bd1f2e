"""A route of your own on FastAPI, beside TensorFlow Serving's REST API.

MODEL=model.keras uvicorn fastapi_app:app
curl localhost:8000/classify --json '[[5.1, 3.5, 1.4, 0.2]]'
curl localhost:8000/serving/v1/models/model/metadata
"""

import os

from fastapi import FastAPI, HTTPException

import hornbill

app = FastAPI()
model = hornbill.load(os.environ["MODEL"])
app.mount("/serving", hornbill.asgi({"model": model}))


@app.post("/classify")
async def classify(rows: list[list[float]]) -> list[int]:
    try:
        scores = await model.apredict(rows)  # concurrent requests are batched
    except hornbill.InputError as error:
        raise HTTPException(400, str(error)) from None
    return scores.argmax(axis=-1).tolist()
