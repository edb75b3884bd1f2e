"""Each file of `examples/`, run as its docstring says."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pytest

from tests.support import assert_close, wait_until

EXAMPLES = Path(__file__).parents[1] / "examples"


@contextmanager
def running(command, **environment):
    environment = {**os.environ, **{name: str(value) for name, value in environment.items()}}
    arguments = [sys.executable, "-m", *command.split()]
    with subprocess.Popen(arguments, cwd=EXAMPLES, env=environment) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def serving(command, **environment):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def answers():
        assert process.poll() is None, "the server ended"
        try:
            return client.get("/").status_code
        except httpx.TransportError:
            return None

    with (
        running(command.format(port=port), **environment) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120) as client,
    ):
        wait_until(answers)
        yield client


def test_flask_serves_two_generations_of_keras_from_forked_workers(zoo):
    command = "gunicorn --bind 127.0.0.1:{port} --preload --workers 2 --threads 4 flask_app:app"
    with serving(command, FIRST_MODEL=zoo / "lstm.h5", SECOND_MODEL=zoo / "mlp.keras") as client:
        for route, name in (("/first", "lstm"), ("/second", "mlp")):
            recorded = np.load(zoo / f"{name}.npz")
            assert_close(client.post(route, json=recorded["x"].tolist()).json(), recorded["y"])
        refused = client.post("/second", json=[[1]])
    assert (refused.status_code, "shape" in refused.json()["error"]) == (400, True)


def test_fastapi_has_its_own_route_beside_tf_servings(zoo):
    recorded = np.load(zoo / "mlp.npz")
    rows = recorded["x"].tolist()
    with serving("uvicorn --port {port} fastapi_app:app", MODEL=zoo / "mlp.keras") as client:
        assert client.post("/classify", json=rows).json() == recorded["y"].argmax(1).tolist()
        assert client.post("/classify", json=[[1]]).status_code == 400
        reply = client.post("/serving/v1/models/model:predict", json={"instances": rows})
    assert_close(reply.json()["predictions"], recorded["y"])


def test_celery_answers_from_its_forked_pool(zoo, redis):
    from celery import Celery

    recorded = np.load(zoo / "mlp.npz")
    command = "celery --app celery_app worker --concurrency 2 --without-mingle"
    with (
        running(command, MODEL=zoo / "mlp.keras", REDIS_URL=redis),
        Celery(broker=redis, backend=redis) as client,
    ):
        answer = client.send_task("predict", [recorded["x"].tolist()]).get(timeout=120)
    assert_close(answer, recorded["y"])


@pytest.mark.slow
def test_the_agent_learns_to_pass_up_a_small_reward_for_a_later_large_one():
    """In a corridor of four cells, stopping pays 0.2, and walking out of the far end pays 1."""
    cells = np.eye(4).tolist()

    def play(number):
        cell, walk = divmod(number % 8, 2)
        assert client.post("/act", json={"state": cells[cell]}).status_code == 200
        step = {"state": cells[cell], "action": walk, "next_state": cells[min(cell + walk, 3)]}
        step |= {"reward": float(cell == 3) if walk else 0.2, "done": cell == 3 or not walk}
        client.post("/learn", json=step).raise_for_status()

    with serving("gunicorn --bind 127.0.0.1:{port} --threads 4 -t 120 dqn_agent:app") as client:
        assert client.post("/learn", json={"state": [1]}).status_code == 400
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(play, range(400)))
        choices = [client.post("/act", json={"state": cell}).json() for cell in cells]
    assert [choice["action"] for choice in choices] == [1, 1, 1, 1]
    wanted = [[0.2, 0.8**distance] for distance in (3, 2, 1, 0)]
    np.testing.assert_allclose([choice["values"] for choice in choices], wanted, atol=0.05)
