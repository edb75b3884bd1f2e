"""Memory: four web workers against Keras's, further handles on one file, and growth with use."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import psutil

import hornbill
from benchmarks.common import heading, model_paths, ratio, row

ENGINES = ("onnxruntime", "openvino", "tensorflow")
WORKERS, CYCLES, CALLS = 4, 200, 1_000_000
PICTURE = np.random.default_rng(0).uniform(-1, 1, (1, 224, 224, 3)).astype("float32")


def megabytes(pid=None):
    """The summed PSS of a process and all its descendants: a shared page counts once in all."""
    root = psutil.Process(pid)
    return sum(p.memory_full_info().pss for p in [root, *root.children(recursive=True)]) / 1e6


def app(path, engine):
    """The Flask application that gunicorn runs."""
    import flask

    if engine == "keras":
        import keras

        predict = keras.models.load_model(path).predict_on_batch
    else:
        predict = hornbill.load(path, engine=engine).predict
    served = flask.Flask(__name__)
    served.get("/")(lambda: {"pid": os.getpid(), "scores": predict(PICTURE).tolist()})
    return served


def serve(path, engine):
    """Megabytes, and the answer, once each worker has answered five times."""
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(8) as threads:
        url, fd = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        command = [
            *(sys.executable, "-m", "gunicorn", "--no-control-socket", "--log-level=error"),
            *(f"--workers={WORKERS}", "--timeout=600", f"--bind=fd://{fd}"),
            *["--preload"] * (engine != "keras"),  # a preloaded Keras hangs
            f"benchmarks.memory:app({str(path)!r}, {engine!r})",
        ]
        with subprocess.Popen(command, pass_fds=[fd]) as server:
            listener.close()
            try:
                pids = []
                while sum(pids.count(pid) >= 5 for pid in set(pids)) < WORKERS:
                    replies = list(threads.map(lambda u: httpx.get(u, timeout=600), [url] * 8))
                    pids += [reply.json()["pid"] for reply in replies]
                return megabytes(server.pid), replies[0].json()["scores"]
            finally:
                server.terminate()


def workers(path):
    heading("workers", "Engine", "Keras, MB", "Hornbill, MB", "Ratio")
    theirs, wanted = serve(path, "keras")
    for engine in ENGINES:
        ours, answer = serve(path, engine)
        np.testing.assert_allclose(answer, wanted, rtol=1e-3, atol=1e-5)
        row(engine, f"{theirs:,.0f}", f"{ours:,.0f}", ratio(theirs, ours))


def handles(path, engine):
    models, sizes = [], []
    for _ in range(4):
        models.append(hornbill.load(path, engine=engine))
        models[-1].predict(PICTURE)
        sizes.append(megabytes())
    row(engine, f"{sizes[0]:,.0f}", f"{sizes[-1]:,.0f}")


def growth(path, engine):
    """Resident memory, which unlike PSS doesn't move when other programs start or end."""
    x = np.ones((1, 30), "float32")

    def after(cycles, calls):
        for _ in range(cycles):
            with hornbill.load(path, engine=engine) as model:
                model.predict(x)
        with hornbill.load(path, engine=engine) as model:
            for _ in range(calls):
                model.predict(x)
            family = [psutil.Process(), *psutil.Process().children(recursive=True)]
            return sum(process.memory_info().rss for process in family) / 1e6

    # An open handle keeps TensorFlow's subprocess, whose leaks would otherwise end with it.
    kept = hornbill.load(path, engine=engine) if engine == "tensorflow" else None
    first, last = after(10, 1000), after(CYCLES, CALLS)
    row(engine, f"{first:,.1f}", f"{last:,.1f}", f"{last / first - 1:.1%}")
    del kept


def for_each_engine(measure, path):
    """Each in a new process, so that it sees nothing of the last."""
    for engine in ENGINES:
        command = [sys.executable, "-m", "benchmarks.memory", measure.__name__, path, engine]
        subprocess.run(command, check=True)


def main():
    resnet50, mlp = model_paths("resnet50", "mlp")
    workers(resnet50)
    heading("handles", "Engine", "One handle, MB", "Four, MB")
    for_each_engine(handles, resnet50)
    heading("growth", "Engine", "Before, MB", "After, MB", "Growth")
    for_each_engine(growth, mlp)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
