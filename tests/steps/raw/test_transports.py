"""Texts and table rows in the library and over every transport, with no signature named."""

import asyncio
import json
import re
import shlex
from functools import partial

import grpc
import jsonschema
import numpy as np
import pandas as pd
import pytest
import tritonclient.grpc as triton
from playwright.sync_api import expect

import hornbill
from hornbill.cli.example import curl_line
from hornbill.protocol import messages
from hornbill.protocol.examples_json import decode_request
from hornbill.protocol.limits import Limits
from hornbill.server.service.example import example_request
from tests.server.browser import chromium, run_snippets, visiting
from tests.server.grpc.support import running
from tests.server.rest.listening import service_of
from tests.server.service.turns import assert_each_is_answered_as_if_alone
from tests.steps.raw.support import IDS, LABELS, ROWS, TEXTS
from tests.support import assert_close

COLUMNS = {name: [row[name] for row in ROWS] for name in ROWS[0]}


@pytest.fixture(params=["library", "http", "grpc"])
def predict(request, models, rest, grpc_address):
    if request.param == "library":
        yield lambda name, x, **named: models[name].predict(x, **named)
        return
    url = str(rest.base_url) if request.param == "http" else f"grpc://{grpc_address}"
    with hornbill.Client(url) as client:
        yield client.predict


@pytest.fixture(scope="module")
def best(models):
    """The higher of the two scores of each of `TEXTS`, from its ids."""
    chances = models["text"].predict(IDS)[:, 0]
    return np.maximum(chances, 1 - chances)


def test_rows_in_any_form_are_scaled_and_the_model_still_takes_its_own_input(predict, apps):
    for x in ROWS, COLUMNS, pd.DataFrame(ROWS), apps.scaled, {"features": apps.scaled}:
        assert_close(predict("table", x), apps.scores)
    assert_close(predict("table", ROWS[1]), apps.scores[1:2])


def test_raw_numbers_are_not_taken_for_scaled_ones(predict, apps):
    raw, outlier = apps.scaled.copy(), apps.scaled[:1].copy()
    raw[:, :2], outlier[0, 0] = [40, 250], 40
    for x in raw, raw[:1].tolist(), {"features": raw}:
        with pytest.raises(hornbill.InputError, match=r"look like raw ones.*'table'.*age, debt"):
            predict("table", x)
    assert predict("table", raw, signature="serving_default").shape == apps.scores.shape
    assert predict("table", outlier).shape == apps.scores[:1].shape


def test_raw_numbers_in_the_plainest_rest_body_are_refused_too(rest):
    reply = rest.post("/v1/models/table:predict", json={"instances": [[40, 250, 0, 1, 0, 1]]})
    assert reply.status_code == 400 and "look like raw ones" in reply.text


@pytest.mark.parametrize(("name", "rows"), [("table", ROWS), ("text", TEXTS)])
@pytest.mark.parametrize("call", ["predict", "classify"])
def test_raw_rows_that_come_together_are_answered_as_if_alone(models, name, rows, call):
    def body(rows):
        named = [{"text": row} if isinstance(row, str) else row for row in rows]
        return {"instances": rows} if call == "predict" else {"examples": named}

    sent = [*(body([row]) for row in rows), body([{"absent": 1}]), body(rows), body(rows[::-1])]
    service, path = service_of({name: models[name]}), f"/v1/models/{name}:{call}"
    statuses, most = assert_each_is_answered_as_if_alone(service, path, sent)
    assert statuses == [200] * len(rows) + [400, 200, 200] and most >= 3 * len(rows)


def test_texts_in_any_form_get_labels(predict, best):
    frame = pd.DataFrame({"id": [1, 2, 3], "text": TEXTS})
    for x in TEXTS, {"text": TEXTS}, frame, frame["text"], np.array(TEXTS):
        assert_close(predict("text", x)["scores"][:, 0], best)
    assert predict("text", TEXTS[0])["classes"].shape == (1, 2)
    assert predict("text", IDS).shape == (3, 1)


def test_a_bad_field_is_refused_by_row_and_column(predict):
    for change in {"age": None}, {"age": "7"}, {"town": 7}, {"town": None}, {"rooms": 9}:
        with pytest.raises(hornbill.InputError, match=f"Row 1: Column '{min(change)}'"):
            predict("table", [ROWS[0], ROWS[1] | change])
    with pytest.raises(hornbill.InputError, match="Row 1: Column 'text'"):
        predict("text", ["fine", None])


def test_a_bad_first_row_is_refused_as_a_raw_one(predict):
    for x in [None, "fine"], [7, "fine"], pd.Series([np.nan, "fine"]), [None], [{}]:
        with pytest.raises(hornbill.InputError, match="Row 0: Column 'text'"):
            predict("text", x)
    with pytest.raises(hornbill.InputError, match="Row 0: Column 'age' is missing"):
        predict("table", [{}, ROWS[0]])
    for x in [None, ROWS[0]], [[40, 250.5, "007", 2]], pd.DataFrame(ROWS).to_numpy():
        with pytest.raises(hornbill.InputError, match="Expected rows with the named columns"):
            predict("table", x)


def test_a_frame_that_misnames_every_column_is_never_taken_as_scaled(predict, apps):
    with pytest.raises(hornbill.InputError, match="Column 'age' is missing"):
        predict("table", pd.DataFrame(apps.scaled, columns=list("ABCDEF")))


@pytest.mark.parametrize("name", [{}, {"signature_name": "serving_default"}])
def test_rest_takes_rows_and_columns_that_fit_its_own_schema(rest, apps, best, name):
    paths = rest.get("/openapi.json").json()["paths"]

    def post(model, **body):
        url = f"/v1/models/{model}:predict"
        schema = paths[url]["post"]["requestBody"]["content"]["application/json"]["schema"]
        reply = rest.post(url, json=body | name)
        assert jsonschema.Draft202012Validator(schema).is_valid(body) == (reply.status_code == 200)
        return reply.json()

    assert_close(np.float32(post("table", instances=ROWS)["predictions"]), apps.scores)
    assert_close(np.float32(post("table", inputs=COLUMNS)["outputs"]), apps.scores)
    assert "Row 0: Column 'town'" in post("table", instances=[ROWS[0] | {"town": "x"}])["error"]
    assert "Row 1: Column 'age' is missing" in post("table", instances=[ROWS[0], {}])["error"]
    for rows in TEXTS, [{"text": text} for text in TEXTS]:
        answers = post("text", instances=rows)["predictions"]
        assert_close(np.float32([row["scores"][0] for row in answers]), best)


def test_rest_s_examples_are_rows(rest, apps, best):
    paths = rest.get("/openapi.json").json()["paths"]

    def post(call, **body):
        schema = paths[f"/v1/models/{call}"]["post"]["requestBody"]["content"]["application/json"]
        jsonschema.validate(body, schema["schema"])
        return rest.post(f"/v1/models/{call}", json=body).json()

    results = post("table:classify", examples=ROWS)["results"]
    assert_close(np.float32([[score for _, score in row] for row in results]), apps.scores)
    [result] = post("table:classify", context=ROWS[0] | {"age": 1}, examples=[{"age": 40}])[
        "results"
    ]
    assert_close(np.float32([score for _, score in result]), apps.scores[0])
    error = post("table:classify", examples=[ROWS[0], {}])["error"]
    assert "Row 1: Column 'age' is missing" in error
    results = post("text:classify", examples=[{"text": text} for text in TEXTS])["results"]
    assert {label for label, _ in results[0]} == set(LABELS)
    assert_close(np.float32([row[0][1] for row in results]), best)
    assert "/v1/models/text:regress" not in paths
    assert "no labels" in rest.post("/v1/models/text:regress", json={"examples": [{}]}).text


def test_grpc_s_examples_are_rows(apps, models, grpc_address):
    def call(address, method, request, name, rows):
        rows = [{key: [] if v is None else v for key, v in row.items()} for row in rows]
        decode_request(json.dumps({"examples": rows}).encode(), request, Limits())
        request.model_spec.name = name
        with grpc.insecure_channel(address) as channel:
            send = channel.unary_unary(f"/tensorflow.serving.PredictionService/{method}")
            return send(request.SerializeToString())

    classify = partial(call, grpc_address, "Classify")
    reply = classify(messages.ClassificationRequest(), "table", ROWS)
    results = messages.ClassificationResponse.FromString(reply).result.classifications
    assert_close(np.float32([[item.score for item in r.classes] for r in results]), apps.scores)
    with pytest.raises(grpc.RpcError, match="Row 1: Column 'age' must have a value"):
        classify(messages.ClassificationRequest(), "table", [ROWS[0], ROWS[0] | {"age": None}])

    unlabelled = hornbill.load(apps.text.with_name("chances.toml"))
    with unlabelled, running(service_of({"m": unlabelled})) as address:
        reply = call(address, "Regress", messages.RegressionRequest(), "m", [{"text": TEXTS[0]}])
    [result] = messages.RegressionResponse.FromString(reply).result.regressions
    assert_close(np.float32([[result.value]]), models["text"].predict(IDS[:1]))


def test_a_bad_row_fails_no_other_caller(models, apps):
    rows = [ROWS[0], ROWS[1] | {"age": None}, ROWS[1], ROWS[2] | {"age": 3e38}, ROWS[2]] * 20

    async def at_once():
        calls = [models["table"].apredict([row]) for row in rows]
        return await asyncio.gather(*calls, return_exceptions=True)

    answers = asyncio.run(at_once())
    for error in answers[1::5] + answers[3::5]:
        assert re.match("Row 0: Column 'age'", str(error))
    good = [answer for answer in answers if not isinstance(answer, hornbill.InputError)]
    assert_close(np.concatenate(good), np.tile(apps.scores, (20, 1)))


def test_a_large_body_is_answered_alike(rest, apps):
    columns = {name: values * 3000 for name, values in COLUMNS.items()}
    reply = rest.post("/v1/models/table:predict", json={"inputs": columns})
    assert_close(np.float32(reply.json()["outputs"])[-3:], apps.scores)


def test_v2_takes_the_tensors_that_its_metadata_lists(rest, grpc_address, apps):
    listed = rest.get("/v2/models/table").json()["inputs"]
    inputs = [item | {"shape": [3, 1], "data": COLUMNS[item["name"]]} for item in listed]
    [output] = rest.post("/v2/models/table/infer", json={"inputs": inputs}).json()["outputs"]
    assert_close(np.float32(output["data"]).reshape(3, 3), apps.scores)
    for data in [1, "2", 3], [[1], [None], [3]]:
        bad = [item | {"data": data} if item["name"] == "age" else item for item in inputs]
        assert (
            "Row 1: Column 'age'" in rest.post("/v2/models/table/infer", json={"inputs": bad}).text
        )
    own = {"name": "features", "datatype": "FP32", "shape": [1, 6], "data": [None] * 6}
    assert rest.post("/v2/models/table/infer", json={"inputs": [own]}).status_code == 400

    types = {"age": "INT32", "debt": "FP32", "town": "BYTES", "rooms": "INT64"}
    tensors = [triton.InferInput(name, [3], datatype) for name, datatype in types.items()]
    for tensor, dtype in zip(tensors, ("i4", "f4", "O", "i8"), strict=True):
        tensor.set_data_from_numpy(np.array(COLUMNS[tensor.name()], dtype))
    with triton.InferenceServerClient(grpc_address) as client:
        assert_close(client.infer("table", tensors).as_numpy(output["name"]), apps.scores)


def test_the_terminal_s_example_is_a_raw_row_that_works(models, rest):
    for name, model in models.items():
        _, url, _, body = shlex.split(curl_line("", name, example_request(model)))
        assert json.loads(body)["instances"][0].keys() == model.signature(name).inputs.keys()
        assert rest.post(url, content=body).status_code == 200


@pytest.mark.slow
def test_the_page_has_a_form_and_a_text_box(rest, apps, tmp_path):
    with chromium() as browser, visiting(browser, rest.base_url) as tab:
        tab.get_by_label("age", exact=True).fill("7")
        tab.get_by_label("debt").fill("")
        tab.get_by_label("town").select_option(label="NA")
        tab.get_by_label("rooms").select_option(label="1")
        for reply in run_snippets(tab, tmp_path):
            assert_close(np.float32(reply["predictions"]), apps.scores[1:2])
        tab.get_by_label("age", exact=True).fill("1,5")
        tab.get_by_label("age", exact=True).press("Enter")
        expect(tab.locator("#result")).to_contain_text("Column 'age' must be a number")

        tab.locator("#models button").last.click()
        tab.get_by_label("text", exact=True).fill("<img src=x> a 'fine' $(film)\ncafé")
        tab.get_by_role("button", name="Send").click()
        expect(tab.locator("#result")).to_contain_text(LABELS[0])
        by_curl, by_python = run_snippets(tab, tmp_path)
        assert by_curl == by_python == json.loads(tab.locator("#raw").text_content())
