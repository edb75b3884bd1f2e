"""The other servers, each set up for speed.

All take `{"instances": [row]}`, or a JPEG for a model of pictures, and answer as TF Serving does.
On TensorFlow, all but Flask call a traced concrete function, and another decodes the JPEG.
"""

import base64
import io
import os
import sys
from functools import partial

import numpy as np
import orjson

ROUTE = "/inference"
# The most rows in a batch. mosec is tried with each size, and LitServe takes the last. Half as many
# rows as connections can be quickest, since one batch then fills while the other runs.
BATCH_SIZES = {"mlp": (1, 16, 32), "lstm": (1, 16, 32), "mobilenetv2": (1, 4)}
# How long a batch that is not full waits for more rows.
WAIT_MS = {"mlp": 1, "lstm": 2, "mobilenetv2": 1}


def dumps(scores):
    return orjson.dumps({"predictions": scores[None]}, option=orjson.OPT_SERIALIZE_NUMPY)


def decoder(dtype):
    return lambda body: np.array(orjson.loads(body)["instances"][0], dtype)


def on_tensorflow(path, traced=True):
    """Two functions: from a body to a row, and from a list of rows to their scores."""
    import keras
    import tensorflow as tf

    model = keras.models.load_model(path)
    shape, dtype = model.input_shape, model.inputs[0].dtype

    @tf.function
    def pixels(jpeg):
        image = tf.io.decode_jpeg(jpeg, 3, dct_method="INTEGER_ACCURATE")
        return tf.image.resize(image, shape[1:3]) / 127.5 - 1

    pixels = pixels.get_concrete_function(tf.TensorSpec([], tf.string)) if len(shape) == 4 else None
    decode = (lambda body: pixels(tf.constant(bytes(body))).numpy()) if pixels else decoder(dtype)
    if not traced:
        return decode, lambda rows: model.predict(np.array(rows), verbose=0)
    function = tf.function(partial(model, training=False))
    function = function.get_concrete_function(tf.TensorSpec(shape, dtype))
    return decode, lambda rows: function(tf.constant(np.array(rows))).numpy()


def on_onnx_runtime(path):
    """The same, with Hornbill's own ONNX graph and resizing."""
    from hornbill.process import telemetry

    telemetry.switch_off()
    import onnxruntime
    from PIL import Image

    from hornbill.steps.image.resizing import resize

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path.with_suffix(".onnx"), options)
    [port] = session.get_inputs()
    name, size = port.name, port.shape[1:3]

    def pixels(body):
        image = resize(np.asarray(Image.open(io.BytesIO(body))), *size, "bilinear")
        image /= 127.5
        image -= 1
        return image

    decode = pixels if len(port.shape) == 4 else decoder("i4" if "int" in port.type else "f4")
    return decode, lambda rows: session.run(None, {name: np.array(rows)})[0]


def flask_app(path):
    import flask

    app, (decode, predict) = flask.Flask(__name__), on_tensorflow(path, traced=False)
    app.post(ROUTE)(lambda: dumps(predict([decode(flask.request.data)])[0]))
    return app


def serve_flask(path, port):
    flags = ["--no-control-socket", "--timeout=600", f"--bind=127.0.0.1:{port}"]
    app = f"benchmarks.peers:flask_app({str(path)!r})"
    os.execv(sys.executable, [sys.executable, "-m", "gunicorn", *flags, app])


def on_fastapi(reply, port):
    """Serve a function from a request's body to its reply's."""
    import fastapi
    import uvicorn

    app = fastapi.FastAPI()

    @app.post(ROUTE)
    async def answer(request: fastapi.Request):
        return fastapi.Response(reply(await request.body()), media_type="application/json")

    uvicorn.run(app, host="127.0.0.1", port=port, log_level="error", access_log=False)


def serve_fastapi(path, port):
    decode, predict = on_tensorflow(path)
    on_fastapi(lambda body: dumps(predict([decode(body)])[0]), port)


def serve_litserve(path, port):
    from benchmarks.peers.with_litserve import serve

    serve(path, port, BATCH_SIZES[path.stem][-1], WAIT_MS[path.stem])


def serve_mosec(path, port, rows, engine="tensorflow"):
    from benchmarks.peers.with_mosec import serve

    serve(path, port, engine, rows, WAIT_MS[path.stem])


def as_base64(jpeg):
    """LitServe takes only JSON and forms."""
    return orjson.dumps({"b64": base64.b64encode(jpeg).decode()})


PEERS = {
    "Flask, `model.predict`": serve_flask,
    "FastAPI": serve_fastapi,
    "LitServe": serve_litserve,
    "mosec": serve_mosec,
    "mosec on ONNX Runtime": partial(serve_mosec, engine="onnxruntime"),
}
