"""Nothing that surface.toml lists may disappear, and it must list what the manual shows."""

import argparse
import ast
import inspect
import json
import pickle
import re
import shutil
import tomllib
from pathlib import Path

import grpc
import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

import hornbill
from hornbill import cli
from hornbill.cli.serve import parsing
from tests.manual.pages import PAGES, ROOT
from tests.manual.test_text import NOT_OURS
from tests.server import running

SURFACE = tomllib.loads(Path(__file__).with_name("surface.toml").read_text())
DIGITS = Path(hornbill.__file__).parent / "demo" / "digits.keras"
ROW = np.zeros((1, 8, 8)).tolist()

# The options that make sense only beside others.
COMPANIONS = {
    "precision": {"samples": "samples.npy"},
    "samples": {"precision": "int8"},
    "min_agreement": {"precision": "int8", "samples": "samples.npy"},
    "gpu_memory_mb": {"device": "gpu"},
}

# Names in the manual that are other projects', or are there for contributors.
NOT_PROMISED = {
    "Keras": "fit get_layer train_on_batch",
    "Ray": "max_ongoing_requests max_queued_requests target_ongoing_requests num_cpus "
    "autoscaling_config ray_actor_options",
    "our packages": "core engines formats steps tf",
}


def each(table):
    return [(key, value) for key, values in SURFACE[table].items() for value in values]


def evaluate(expression, **names):
    return eval(expression, {"hornbill": hornbill, **names})


@pytest.fixture(scope="module")
def model():
    with hornbill.load(DIGITS) as loaded:
        yield loaded


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("surface")
    (folder / "digits/1").mkdir(parents=True)
    shutil.copy(DIGITS, folder / "digits/1")
    (folder / "models.config").write_text("""model_config_list { config {
        name: "digits" base_path: "digits" version_labels { key: "stable" value: 1 }
    } }""")
    with running.serve(f"--model_config_file={folder / 'models.config'}") as started:
        yield started


@pytest.mark.parametrize("call", SURFACE["calls"])
def test_calls_take_their_arguments(call):
    name, arguments = call.split("(")
    promised = ast.parse(f"def f({arguments}: ...").body[0].args
    signature = inspect.signature(evaluate(name))
    kinds = {parameter.kind for parameter in signature.parameters.values()}
    unnamed = [argument.arg for argument in promised.posonlyargs]
    both = [argument.arg for argument in promised.args]
    named = {argument.arg: None for argument in promised.kwonlyargs}

    by_position = signature.bind(*unnamed, *both, **named).arguments
    by_name = signature.bind(*unnamed, **{word: word for word in both}, **named).arguments
    assert by_position == by_name
    assert set(named) <= set(signature.parameters)  # and not swallowed by **options
    assert not promised.vararg or inspect.Parameter.VAR_POSITIONAL in kinds
    assert not promised.kwarg or inspect.Parameter.VAR_KEYWORD in kinds


@pytest.mark.parametrize("name", SURFACE["names"])
def test_names_exist(name, model):
    evaluate(name, model=model)  # raises if it is gone


@pytest.mark.parametrize(("error", "base"), each("errors"))
def test_errors_are_caught_by_their_bases(error, base):
    assert issubclass(evaluate(error), evaluate(base))


def test_a_star_import_gives_the_public_names():
    imported = {}
    exec("from hornbill import *", imported)
    listed = " ".join([*SURFACE["calls"], *SURFACE["names"], *SURFACE["errors"]])
    others = {"cluster", "errors", "options", "__version__"}
    assert set(re.findall(r"hornbill\.(\w+)", listed)) - others <= set(imported)


@pytest.mark.parametrize(("option", "value"), each("options"), ids=str)
def test_load_takes_its_options(option, value, tmp_path, monkeypatch):
    """Options are judged first, so a complaint about the source means that they were accepted."""
    monkeypatch.chdir(tmp_path)
    for name in ("weights.h5", "layers.py", "hooks.py"):
        Path(name).touch()
    Path("labels.txt").write_text("cat\ndog\n")
    Path("scaler.pkl").write_bytes(pickle.dumps(StandardScaler().fit([[0], [1]])))
    np.save("samples.npy", ROW)
    companions = {} if value == "float" else COMPANIONS.get(option, {})
    with pytest.raises(hornbill.ModelError, match=r"absent\.h5"):
        hornbill.load("absent.h5", **{option: value}, **companions)


def load_flags():
    return ["--" + option.replace("_", "-") for option in SURFACE["options"]]


@pytest.mark.parametrize("command", SURFACE["commands"])
def test_commands_take_their_flags(command):
    cli._COMMANDS[command].add_flags(parser := argparse.ArgumentParser())
    actions = parser._option_string_actions
    ignored = parsing._IGNORED if command == "serve" else {}
    for promised in SURFACE["commands"][command] + load_flags():
        flag, _, choices = promised.partition("=")
        assert flag in actions or flag in ignored
        assert not choices or set(choices.split("|")) <= set(actions[flag].choices)


def test_inspect_prints_its_keys(model):
    printed = json.loads(running.hornbill("inspect", DIGITS, "--json").stdout)
    assert set(SURFACE["inspect"]["model"]) <= set(printed)
    assert set(SURFACE["inspect"]["signature"]) <= set(printed["signatures"]["serving_default"])


def test_the_code_names_each_variable():
    """As a whole string, which a mention in a message is not. Other tests show their effects."""
    code = "".join(path.read_text() for path in Path(hornbill.__file__).parent.rglob("*.py"))
    assert [name for name in SURFACE["variables"] if not re.search(f"[\"']{name}[\"']", code)] == []


@pytest.mark.parametrize("route", SURFACE["routes"])
def test_routes_answer(route, server, model):
    method, path = route.split()
    [name] = model.signature().inputs
    tensor = {"name": name, "datatype": "FP32", "shape": np.shape(ROW), "data": ROW}
    body = {
        "predict": {"instances": ROW},
        "infer": {"inputs": [tensor]},
        "classify": {"examples": [{"x": 1}]},
        "regress": {"examples": [{"x": 1}]},
    }.get(re.split("[/:]", path)[-1])
    for target in ("digits", "digits/versions/1", "digits/labels/stable"):
        reply = server.client.request(method, path.replace("MODEL", target), json=body)
        if "examples" in (body or {}):  # the route is reached, and finds no signature of its kind
            assert "signature" in reply.json()["error"].lower()
        else:
            assert reply.status_code == 200, reply.text


@pytest.mark.parametrize(("service", "method"), each("grpc"))
def test_grpc_methods_answer(service, method, server):
    """An empty message is valid for each, though most have nothing to say to it."""
    with grpc.insecure_channel(server.grpc_address, [("grpc.enable_http_proxy", 0)]) as channel:
        replies = channel.stream_stream(f"/{service}/{method}")(iter([b""]), timeout=60)
        try:
            next(replies)
        except grpc.RpcError as error:
            assert error.code().name in ("INVALID_ARGUMENT", "NOT_FOUND", "PERMISSION_DENIED")


@pytest.mark.parametrize(("metric", "label"), each("metrics"))
def test_metrics_have_their_labels(metric, label, server):
    server.client.post("/v1/models/digits:predict", json={"instances": ROW}).raise_for_status()
    lines = server.client.get("/metrics").text
    assert re.search(rf"^{metric}(_count)?{{(.*,)?{label}=", lines, re.MULTILINE)


def shown(page):
    """The names that a page shows, as far as a pattern can tell them from other words."""
    text = page.read_text(encoding="utf-8")
    yield from re.findall(r"\bhornbill\.(?!toml\b)(\w+)", text)
    yield from re.findall(r"\b(?:model|live|client)\.(\w+)\(", text)
    yield from re.findall(r"\bHORNBILL_(?!TEST)\w+", text)
    flags = re.findall(r"(?<![\w-])--[a-z][\w-]*\w(?![\w-])", text)
    yield from (flag.replace("_", "-") for flag in flags)
    yield from re.findall(r"^\| `((?:GET|POST) /[^`]*)`", text, re.MULTILINE)
    tables = r"^\| (?:Option|Member|Call|Error|Variable) \|.*\n((?:\|.*\n)+)"
    for table in re.findall(tables, text, re.MULTILINE):
        cells = " ".join(re.findall(r"^\|([^|]*)\|", table, re.MULTILINE))
        yield from re.findall(r"`(?:await )?(\w+)[^`]*`", cells)
        yield from re.findall(r"(\w+)=None", cells)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_list_has_what_the_manual_shows(page):
    listed = {*re.findall(r"[\w-]+", json.dumps(SURFACE)), *SURFACE["routes"], *load_flags()}
    others = " ".join([*NOT_OURS.values(), *NOT_PROMISED.values()]).split()
    missing = set(shown(page)) - listed - set(others)
    assert not missing, f"Add these names of {page.relative_to(ROOT)} to surface.toml: {missing}"


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("options", SURFACE["options"]),
        ("options", [name for name in SURFACE["variables"] if name.startswith("HORNBILL_")]),
        ("server", SURFACE["metrics"]),
        ("rest-and-grpc", [re.split("[ :]", route)[-1] for route in SURFACE["routes"]]),
        ("rest-and-grpc", [method for _, method in each("grpc")]),
    ],
    ids=["options", "variables", "metrics", "routes", "grpc"],
)
def test_the_reference_shows_what_the_list_has(page, names):
    """The API page has the calls, and `--help` has the flags."""
    text = (ROOT / f"docs/reference/{page}.md").read_text(encoding="utf-8")
    assert [name for name in names if f"{name}`" not in text] == []
