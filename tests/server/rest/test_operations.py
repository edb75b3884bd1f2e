"""The key, CORS, health, metrics and the access log."""

import asyncio
import json
import pickle

import pytest
from prometheus_client.parser import text_string_to_metric_families

from hornbill import demo
from hornbill.server.rest.routes import route_table
from hornbill.server.service import ServerConfig, Service
from hornbill.server.service.catalog import Catalog
from hornbill.server.service.metrics import Metrics
from hornbill.server.service.status import StatusCode
from tests.server.rest.listening import listening, service_of

IMAGE = {"instances": [demo.sample()[0]]}
HEALTH = {"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"}
PAGE = {"Origin": "https://example.org"}


def test_with_a_key_no_route_is_open_but_health(models):
    service = service_of(models, api_key="secret", metrics_path="/counts")
    routes = route_table(service.settings.metrics_path)
    assert {route.path for route in routes} > HEALTH | {"/counts"}
    wrong = ["Bearer", "Bearer secre", "Bearer secrets", "Basic secret", "secret"]
    with listening(service) as client:
        for route in routes:
            for model in ("digits", "digits/versions/7", "absent"):
                call = route.method, route.path.format(model=model)
                for headers in [{}, *({"Authorization": value} for value in wrong)]:
                    reply = client.request(*call, json=IMAGE, headers=headers)
                    assert reply.status_code == (200 if route.path in HEALTH else 401), call
                    assert "digits" not in reply.text
                reply = client.request(*call, headers={"Authorization": "Bearer secret"})
                assert reply.status_code in (200, 400, 404), call
                preflight = client.options(call[1], headers={"Origin": str(client.base_url)})
                assert (preflight.status_code, preflight.content) == (200, b"")
        assert client.head("/counts").headers["www-authenticate"] == "Bearer"


def test_cors_is_off_unless_asked_for_and_then_allows_the_key(client, models):
    assert "access-control-allow-origin" not in client.options("/v1/models", headers=PAGE).headers
    assert client.options("/v1/models/digits:predict").status_code == 400
    with listening(service_of(models, cors=True, api_key="secret")) as client:
        preflight = client.options("/v1/models/digits:predict", headers=PAGE)
        refused = client.post("/v1/models/digits:predict", headers=PAGE)
    assert preflight.headers["access-control-allow-methods"] == "POST, GET"
    assert "Content-Type, Authorization" in preflight.headers["access-control-allow-headers"]
    assert (refused.status_code, refused.headers["access-control-allow-origin"]) == (401, "*")


def test_a_server_that_is_empty_or_stopping_is_live_but_not_ready(models):
    service = Service(Catalog())
    with listening(service) as client:

        def statuses():
            return [client.get(path).status_code for path in sorted(HEALTH)]

        assert statuses() == [200, 503, 200, 503]
        service.catalog = service_of(models).catalog
        assert statuses() == [200] * 4 and client.head("/readyz").status_code == 200
        service.draining = True
        assert statuses() == [200, 503, 200, 503]
        assert client.get("/v2/health/ready").json() == {"ready": False}


def samples(text, suffix):
    """The parser, unlike Prometheus itself, adds `_total` to a counter's name."""
    found = [s for family in text_string_to_metric_families(text) for s in family.samples]
    name = f":tensorflow:serving:{suffix}"
    return [s for s in found if s.name.removesuffix("_total") == name]


def test_requests_are_counted_under_tf_servings_names_and_unknown_models_under_one(models):
    name = 'a "quoted" \\ name'
    with listening(service_of({name: models["digits"]})) as client:
        for body in (IMAGE, IMAGE, {}):
            client.post(f"/v1/models/{name}:predict", json=body)
        for number in range(5):
            client.post(f"/v1/models/absent{number}:predict", json=IMAGE)
            client.post(f"/v1/models/absent{number}:classify", json={})
        text = client.get("/monitoring/prometheus/metrics").text
        assert client.get("/metrics").text == text
    assert ":tensorflow:serving:request_count{" in text
    assert {tuple(s.labels.values()): s.value for s in samples(text, "request_count")} == {
        (name, "7", "OK"): 2,
        (name, "7", "INVALID_ARGUMENT"): 1,
        ("", "", "NOT_FOUND"): 5,
        ("", "", "INVALID_ARGUMENT"): 5,
    }
    [request], [run] = (samples(text, f"{kind}_latency_count") for kind in ("request", "runtime"))
    version = {"model_name": name, "version": "7"}
    assert request[1:3] == ({**version, "API": "predict", "entrypoint": "REST"}, 2)
    assert run[1:3] == ({**version, "API": "Predict", "runtime": "TF1"}, 2)


def test_the_workers_histograms_are_added_up_off_the_event_loop():
    class Control:
        def metrics(self):
            with pytest.raises(RuntimeError, match="no running event loop"):
                asyncio.get_running_loop()
            workers = [Metrics(), Metrics()]
            for worker, seconds in zip(workers * 2, (5e-6, 20e-6, 30e-6, 1e6), strict=True):
                worker.record("m", 1, "predict", "REST", StatusCode.OK, [seconds])
            return Metrics.total(pickle.loads(pickle.dumps(workers)))

    with listening(Service(Catalog(), ServerConfig(), Control())) as client:
        text = client.get("/metrics").text
    buckets = samples(text, "request_latency_bucket")
    limits = [10 * 1.8**k for k in range(33)] + [float("inf")]
    assert [float(s.labels["le"]) for s in buckets] == pytest.approx(limits, 1e-5)
    assert [s.value for s in buckets] == [1, 1] + [3] * 31 + [4]
    assert samples(text, "request_latency_sum")[0].value == pytest.approx(1e12 + 55, abs=1)


def test_each_request_is_one_line_of_json_without_the_key(models, capsys):
    with listening(service_of(models, access_log=True, api_key="secret")) as client:
        key = {"Authorization": "Bearer secret"}
        client.post("/v1/models/digits:predict", json=IMAGE, headers=key)
        client.get("/v1/models/two%0Alines?key=secret")
    printed = capsys.readouterr().out
    good, bad = map(json.loads, printed.splitlines())
    assert "secret" not in printed
    assert good.pop("ms") > 0 and good.pop("time") and good.pop("id") != bad["id"]
    assert good == {
        "entrypoint": "REST",
        "call": "POST /v1/models/digits:predict",
        "model": "digits",
        "version": 7,
        "status": "OK",
        "client": "127.0.0.1",
    }
    assert (bad["model"], bad["status"]) == ("two\nlines", "UNAUTHENTICATED")
