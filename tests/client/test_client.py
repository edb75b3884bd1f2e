"""`hornbill.Client` against the real command, over REST and gRPC."""

import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hornbill
from hornbill import Client
from tests.server.grpc.support import DTYPES, assert_same, certificates, extremes, kinds_path
from tests.server.running import free_port, serve
from tests.support import assert_close, run_script

LITE = Path(__file__).parents[1] / "fixtures" / "tf215-tflite-float"
X = np.array([[2, 4]], np.float32)
Y = {"y": X / 2 + 2}


def new_urls(suffix=""):
    return {name: f"{name}{suffix}://127.0.0.1:{free_port()}" for name in ("http", "grpc")}


def serving(urls, *arguments):
    rest, rpc = (url.rpartition(":")[2] for url in urls.values())
    return serve(f"--rest_api_port={rest}", f"--port={rpc}", "--model_name=m", *arguments)


@pytest.fixture(scope="module")
def urls(tmp_path_factory):
    """Version 2 of "m" is `kinds.py`. Version 1, labelled "old", has other inputs."""
    folder, urls = tmp_path_factory.mktemp("models"), new_urls()
    shutil.copytree(kinds_path(), folder / "2")
    (folder / "1").mkdir()
    shutil.copy(LITE / "model.tflite", folder / "1")
    (config := folder / "models.config").write_text(
        f'model_config_list {{ config {{ name: "m" base_path: "{folder}" '
        'model_platform: "tensorflow" model_version_policy { all {} } '
        'version_labels { key: "old" value: 1 } } }'
    )
    with serving(
        urls, f"--model_config_file={config}", "--allow_version_labels_for_unavailable_models"
    ):
        yield urls


@pytest.fixture(params=["http", "grpc"])
def scheme(request):
    return request.param


@pytest.fixture
def client(urls, scheme):
    with Client(urls[scheme]) as client:
        yield client


@pytest.fixture(scope="module")
def lite():
    """An input of the TFLite model, and its answer in this process."""
    with hornbill.load(LITE / "model.tflite") as model:
        [x] = model.signature().example().values()
        return x + 0.5, model.predict(x + 0.5)


def test_one_output_is_a_writable_array_of_the_models_type(client):
    for x in (X, X.astype(float), [[2, 4]], {"x": X}, np.asfortranarray(X, ">f4")):
        answer = client.predict("m", x)
        assert_same({"y": answer}, Y)
        assert answer.flags.writeable


def test_every_dtype_comes_back_as_it_went(client):
    sent = {dtype: extremes(dtype) for dtype in DTYPES}
    assert_same(client.predict("m", sent, signature="echo"), sent)
    scalars = {dtype: array[0, 1:2].reshape(()) for dtype, array in sent.items()}
    assert_same(client.predict("m", scalars, signature="echo"), scalars)


def test_text_goes_as_utf8_and_comes_back_as_bytes(client):
    answer = client.predict("m", ["é", b"\xff\0"], signature="text")
    assert answer["text"].tolist() == [b"\xc3\xa9", b"\xff\0"]
    assert answer["text_bytes"].tolist() == [b"\xc3\xa9!", b"\xff\0!"]


def test_several_inputs_go_by_name(client):
    columns = {"b": [10, 20], "a": [1, 2]}
    want = {"sum": np.array([11, 22], np.float32), "twice": np.array([20, 40])}
    for x in (columns, pd.DataFrame(columns)):
        assert_same(client.predict("m", x, signature="pair"), want)
    with pytest.raises(hornbill.InputError, match="by name"):
        client.predict("m", list(columns.values()), signature="pair")


def test_zero_rows_keep_their_shape(client):
    assert_same({"y": client.predict("m", X[:0])}, {"y": X[:0]})


def test_grpc_carries_what_json_cannot(urls):
    sent = {dtype: extremes(dtype) for dtype in ("complex64", "complex128")}
    with Client(urls["grpc"]) as client:
        assert_same(client.predict("m", sent, signature="complex"), sent)
        first, second = (client.predict("m", {}, signature="count") for _ in range(2))
    assert second == first + 1


def test_large_arrays_pass(client):
    x = np.random.default_rng(0).normal(size=(600_000, 2)).astype(np.float32)
    assert_same({"y": client.predict("m", x)}, {"y": x / 2 + 2})


def test_each_version_and_label_has_its_own_signatures(client, lite):
    x, y = lite
    assert client.status("m") == {2: "AVAILABLE", 1: "AVAILABLE"}
    assert client.signatures("m", version=1) == client.signatures("m", label="old")
    assert "pair" in client.signatures("m")
    assert_close(client.predict("m", x, version=1), y)
    assert_close(client.predict("m", x, label="old"), y)
    assert_same({"y": client.predict("m", X, version=2)}, Y)


@pytest.mark.parametrize(
    ("name", "x", "options", "error", "told"),
    [
        ("absent", X, {}, hornbill.NotFoundError, "'absent'"),
        ("m", X, {"version": 9}, hornbill.NotFoundError, "Version 9"),
        ("m", X, {"label": "new"}, hornbill.InputError, "'old'"),
        ("m", X, {"version": 1, "label": "old"}, hornbill.InputError, "both"),
        ("m", X, {"signature": "absent"}, hornbill.InputError, "'serving_default'"),
        ("m", [["1", "2"]], {}, hornbill.InputError, "float32 numbers"),
        ("m", {"a": [1, 2], "b": [1, 2, 3]}, {"signature": "pair"}, hornbill.InputError, "refused"),
        ("m", X, {"timeout": 0}, hornbill.DeadlineError, "timeout"),
    ],
)
def test_a_failure_has_its_own_type_and_harms_no_later_call(client, name, x, options, error, told):
    with pytest.raises(error, match=told):
        client.predict(name, x, **options)
    assert_same({"y": client.predict("m", X)}, Y)


def test_a_silent_server_is_a_deadline_and_an_absent_one_is_unavailable(scheme):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"{scheme}://127.0.0.1:{silent.getsockname()[1]}"
        with Client(url, timeout=0.2) as client, pytest.raises(hornbill.DeadlineError):
            client.predict("m", X)
    with Client(url) as client, pytest.raises(hornbill.UnavailableError):
        client.predict("m", X)


def test_threads_share_a_client_and_each_gets_its_own_answer(client):
    with ThreadPoolExecutor(16) as threads:
        answers = list(threads.map(lambda n: client.predict("m", [[2 * n, 0]]), range(200)))
    assert [answer[0, 0] for answer in answers] == [n + 2 for n in range(200)]


def test_a_closed_client_connects_again(client):
    client.predict("m", X)
    client.close()
    assert_same({"y": client.predict("m", X)}, Y)


def test_a_client_serves_forks_too_and_imports_no_tensorflow_or_engine(urls, scheme):
    script = """
        import multiprocessing, sys
        import hornbill

        client = hornbill.Client(sys.argv[1])

        def call(n):
            return int(client.predict("m", [[2 * n, 0]], timeout=20)[0, 0])

        call(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map_async(call, range(3)).get(60), call(3))
        print({"tensorflow", "keras", "onnxruntime", "openvino"} & sys.modules.keys())
    """
    assert run_script(script, urls[scheme]) == "[2, 3, 4] 5\nset()"


def test_clients_outlive_a_restart_that_changes_the_model(lite):
    (x, y), urls = lite, new_urls()
    clients = [Client(url) for url in urls.values()]
    with serving(urls, LITE / "model.tflite"):
        for client in clients:
            assert_close(client.predict("m", x), y)
    for client in clients * 5:
        with pytest.raises(hornbill.UnavailableError):
            client.predict("m", x)
    with serving(urls, kinds_path()):
        for client in clients:
            assert_same({"y": client.predict("m", X)}, Y)


def test_tls_a_client_certificate_and_the_key_are_each_needed(lite, tmp_path):
    (x, y), urls, pem = lite, new_urls("s"), certificates(tmp_path)
    good = {"ca": pem.ca, "cert": pem.client_cert, "key": pem.client_key, "api_key": "secret"}
    flags = ["--tls_cert", pem.server_cert, "--tls_key", pem.server_key, "--tls_client_ca", pem.ca]
    with serving(urls, LITE / "model.tflite", *flags, "--api-key=secret"):
        for url in urls.values():
            assert_close(Client(url, **good).predict("m", x), y)
            for change, error in [
                ({"api_key": None}, hornbill.AccessError),
                ({"api_key": "wrong"}, hornbill.AccessError),
                ({"ca": None}, hornbill.UnavailableError),
                ({"cert": None, "key": None}, hornbill.UnavailableError),
                ({"ca": tmp_path / "absent"}, hornbill.OptionError),
            ]:
                with pytest.raises(error):
                    Client(url, **good | change).predict("m", x)


@pytest.mark.parametrize(
    ("url", "options"),
    [
        ("localhost:8501", {}),
        ("http://localhost", {"ca": "ca.pem"}),
        ("https://localhost", {"key": "key.pem"}),
        ("grpc://localhost", {"api_key": "secret\n"}),
    ],
)
def test_options_that_cannot_work_are_refused_at_once(url, options):
    with pytest.raises(hornbill.OptionError):
        Client(url, **options)
