"""TensorFlow Serving's own stubs, in one process with our messages of the same names."""

import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis.classification_pb2 import ClassificationRequest
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest, ModelVersionStatus
from tensorflow_serving.apis.inference_pb2 import MultiInferenceRequest
from tensorflow_serving.apis.model_management_pb2 import ReloadConfigRequest
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub
from tensorflow_serving.apis.regression_pb2 import RegressionRequest

from hornbill import OptionError
from hornbill.protocol import messages
from hornbill.server.service import ServerConfig, Service
from hornbill.server.service.metrics import Metrics
from hornbill.server.service.status import StatusCode
from tests.server.grpc.support import (
    DTYPES,
    assert_same,
    certificates,
    extremes,
    kinds_path,
    running,
)

X = np.array([[1, 2]], np.float32)
A, B = np.array([1, 2], np.float32), np.array([10, 20])
CLASSIFY, REGRESS = "tensorflow/serving/classify", "tensorflow/serving/regress"
CONFIG = {"model_config_list": {"config": [{"name": "n", "base_path": "/models/n"}]}}


class Control:
    """Keeps the configs that it is given. Each counts as two requests."""

    def __init__(self):
        self.configs, self.counts = [], Metrics()

    def reload(self, config):
        if not (configs := messages.ModelServerConfig.FromString(config).model_config_list.config):
            raise OptionError("no models")
        self.configs.extend(configs)
        for model in ("a", "b"):
            self.counts.record(model, 1, "Predict", "GRPC", StatusCode.OK, [0.1])

    def metrics(self):
        return self.counts


@pytest.fixture(scope="module", params=["plain", "tls"])
def channel(request, catalog, tmp_path_factory):
    service = Service(catalog, ServerConfig(allow_config_reload=True), Control())
    unlimited = [("grpc.max_receive_message_length", -1)]
    if request.param == "plain":
        with running(service) as address, grpc.insecure_channel(address, unlimited) as channel:
            yield channel
        return
    pem = certificates(tmp_path_factory.mktemp("tls"))
    tls = messages.SSLConfig(
        server_key=pem.server_key.read_text(), server_cert=pem.server_cert.read_text()
    )
    trust = grpc.ssl_channel_credentials(pem.ca.read_bytes())
    with (
        running(service, tls=tls) as address,
        grpc.secure_channel(address, trust, unlimited) as channel,
    ):
        yield channel


@pytest.fixture
def stub(channel):
    return PredictionServiceStub(channel)


def spec(signature="", **more):
    return {"name": "m", "signature_name": signature, **more}


def predict(model_spec, output_filter=(), **arrays):
    inputs = {name: tf.make_tensor_proto(array) for name, array in arrays.items()}
    return PredictRequest(model_spec=model_spec, inputs=inputs, output_filter=output_filter)


def arrays(response):
    return {name: tf.make_ndarray(tensor) for name, tensor in response.outputs.items()}


def example(**features):
    lists = {name: {"float_list": {"value": [value]}} for name, value in features.items()}
    return {"features": {"feature": lists}}


EXAMPLES = {"example_list": {"examples": [example(x=1, k=2), example(x=3, k=4)]}}


def tasks(*pairs):
    listed = [{"model_spec": model_spec, "method_name": method} for model_spec, method in pairs]
    return MultiInferenceRequest(tasks=listed, input=EXAMPLES)


def refusal(call, request):
    with pytest.raises(grpc.RpcError) as caught:
        call(request)
    return f"{caught.value.code().name}: {caught.value.details()}"


def test_predict_answers_in_typed_fields_and_says_who_answered(stub):
    response = stub.Predict(predict(spec(), x=X))
    assert response.outputs["y"].float_val == [2.5, 3]
    assert not response.outputs["y"].tensor_content
    said = response.model_spec
    assert (said.name, said.version.value, said.signature_name) == ("m", 2, "serving_default")


def test_a_setting_puts_answers_in_tensor_content(catalog):
    service = Service(catalog, ServerConfig(tensor_content=True))
    with running(service) as address, grpc.insecure_channel(address) as channel:
        tensor = PredictionServiceStub(channel).Predict(predict(spec(), x=X)).outputs["y"]
    assert (tensor.tensor_content, tensor.float_val) == ((X / 2 + 2).tobytes(), [])


@pytest.mark.parametrize(
    ("name", "dtypes"), [("echo", DTYPES), ("complex", ["complex64", "complex128"])]
)
def test_every_dtype_comes_back_as_it_went(stub, name, dtypes):
    sent = {dtype: extremes(dtype) for dtype in dtypes}
    assert_same(arrays(stub.Predict(predict(spec(name), **sent))), sent)


@pytest.mark.parametrize("choice", [{"version": {"value": 1}}, {"version_label": "old"}])
def test_a_version_is_chosen_by_number_or_label(stub, choice):
    assert stub.Predict(predict(spec(**choice), x=X)).model_spec.version.value == 1


def test_the_output_filter_selects_outputs(stub):
    response = stub.Predict(predict(spec("pair"), ["twice"], a=A, b=B))
    assert_same(arrays(response), {"twice": 2 * B})


def test_a_default_fills_only_a_missing_input(stub):
    assert stub.Predict(predict(spec("pair"), a=A)).outputs["sum"].float_val == [101, 102]
    assert stub.Predict(predict(spec("pair"), a=A, b=B)).outputs["sum"].float_val == [11, 22]


def test_a_signature_without_inputs_runs_once_for_each_good_request(stub):
    [first] = stub.Predict(predict(spec("count"))).outputs["total"].int_val
    assert "absent" in refusal(stub.Predict, predict(spec("count"), ["absent"]))
    assert stub.Predict(predict(spec("count"))).outputs["total"].int_val == [first + 1]


def test_messages_may_pass_grpcs_usual_limit(stub):
    x = np.random.default_rng(0).normal(size=(1_000_000, 2)).astype(np.float32)
    assert_same(arrays(stub.Predict(predict(spec(), x=x))), {"y": x / 2 + 2})


@pytest.mark.parametrize(
    ("message", "code", "told"),
    [
        (PredictRequest(), "INVALID_ARGUMENT", "model_spec.name"),
        (predict({"name": "absent"}, x=X), "NOT_FOUND", "'absent'"),
        (predict(spec(version={"value": 0}), x=X), "NOT_FOUND", "Version 0"),
        (predict(spec(version={"value": 3}), x=X), "NOT_FOUND", "Version 3"),
        (predict(spec(version_label="new"), x=X), "INVALID_ARGUMENT", "['old']"),
        (predict(spec("absent"), x=X), "FAILED_PRECONDITION", "'serving_default'"),
        (predict(spec()), "INVALID_ARGUMENT", "'x'"),
        (predict(spec(), x=X, extra=X), "INVALID_ARGUMENT", "'extra'"),
        (predict(spec("pair"), a=A, extra=B), "INVALID_ARGUMENT", "'extra'"),
        (predict(spec("pair"), b=B), "INVALID_ARGUMENT", "'a'"),
        (predict(spec(), x=X.astype(float)), "INVALID_ARGUMENT", "got float64"),
        (predict(spec(), ["z"], x=X), "INVALID_ARGUMENT", "['y']"),
        (predict(spec(), ["y", "y"], x=X), "INVALID_ARGUMENT", "at most once"),
        (predict(spec("pair"), a=A, b=np.arange(3)), "INVALID_ARGUMENT", "refused"),
    ],
)
def test_predict_refuses_with_tf_servings_codes(stub, message, code, told):
    said = refusal(stub.Predict, message)
    assert said.startswith(code)
    assert told in said


def test_error_text_is_cut_between_characters(stub):
    said = refusal(stub.Predict, predict(spec(), **{f"{n}{'☃' * 70}": X for n in range(40)}))
    assert 1021 <= len(said.removeprefix("INVALID_ARGUMENT: ").encode()) <= 1024


def classes(result):
    return [[(item.label, item.score) for item in row.classes] for row in result.classifications]


def test_classify_pairs_labels_with_scores(stub):
    response = stub.Classify(ClassificationRequest(model_spec=spec("classify"), input=EXAMPLES))
    assert classes(response.result) == [[("up", 2), ("döwn", -2)], [("up", 12), ("döwn", -12)]]
    assert response.model_spec.signature_name == "classify"
    response = stub.Classify(ClassificationRequest(model_spec=spec("scores"), input=EXAMPLES))
    assert classes(response.result)[0] == [("", 2), ("", -2)]


def test_regress_gives_each_example_the_context_that_it_lacks(stub):
    listed = {"examples": [example(x=1), example(x=3, k=4)], "context": example(k=10)}
    given = {"example_list_with_context": listed}
    response = stub.Regress(RegressionRequest(model_spec=spec("regress"), input=given))
    assert [item.value for item in response.result.regressions] == [10, 12]


@pytest.mark.parametrize(
    ("signature", "given", "told"),
    [
        ("regress", {}, "empty"),
        ("regress", {"example_list": {"examples": [example(x=1)]}}, "required"),
        ("absent", EXAMPLES, "'absent'"),
        ("classify", EXAMPLES, "one output"),
        ("wide", EXAMPLES, "shape (2, 2)"),
    ],
)
def test_regress_refuses_what_is_no_regression(stub, signature, given, told):
    said = refusal(stub.Regress, RegressionRequest(model_spec=spec(signature), input=given))
    assert said.startswith("INVALID_ARGUMENT")
    assert told in said


def test_multi_inference_answers_in_order_from_the_first_tasks_version(stub):
    request = tasks((spec("regress", version_label="old"), REGRESS), (spec("classify"), CLASSIFY))
    first, second = stub.MultiInference(request).results
    assert [item.value for item in first.regression_result.regressions] == [2, 12]
    assert classes(second.classification_result)[1] == [("up", 12), ("döwn", -12)]
    assert (second.model_spec.version.value, second.model_spec.signature_name) == (1, "classify")


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (tasks(), "INVALID_ARGUMENT"),
        (tasks((spec("regress"), REGRESS), (spec("regress"), REGRESS)), "INVALID_ARGUMENT"),
        (tasks((spec("regress"), REGRESS), ({"name": "n"}, CLASSIFY)), "INVALID_ARGUMENT"),
        (tasks((spec("regress"), CLASSIFY)), "INVALID_ARGUMENT"),
        (tasks((spec("regress"), "tensorflow/serving/predict")), "UNIMPLEMENTED"),
    ],
)
def test_multi_inference_refuses_tasks_that_do_not_go_together(stub, message, code):
    assert refusal(stub.MultiInference, message).startswith(code)


def test_metadata_is_the_files_own_with_its_sparse_and_ragged_tensors(stub):
    request = GetModelMetadataRequest(model_spec=spec(), metadata_field=["signature_def"])
    response, shown = stub.GetModelMetadata(request), SignatureDefMap()
    assert response.metadata["signature_def"].Unpack(shown)
    saved = saved_model_pb2.SavedModel.FromString((kinds_path() / "saved_model.pb").read_bytes())
    assert dict(shown.signature_def) == dict(saved.meta_graphs[0].signature_def)
    assert shown.signature_def["ragged"].outputs["y"].composite_tensor.components
    assert response.model_spec.version.value == 2
    for fields in ([], ["signature_def", "other"]):
        request = GetModelMetadataRequest(model_spec=spec(), metadata_field=fields)
        assert refusal(stub.GetModelMetadata, request).startswith("INVALID_ARGUMENT")


def test_status_lists_every_version_highest_first(channel):
    call = ModelServiceStub(channel).GetModelStatus

    def listed(**choice):
        found = call(GetModelStatusRequest(model_spec=spec(**choice))).model_version_status
        return [(item.version, item.state, item.status.error_message) for item in found]

    end, available = ModelVersionStatus.END, ModelVersionStatus.AVAILABLE
    assert listed() == [(3, end, "broken"), (2, available, ""), (1, available, "")]
    assert listed(version_label="old") == listed()
    assert listed(version={"value": 1}) == [(1, available, "")]
    assert refusal(call, GetModelStatusRequest(model_spec={"name": "n"})).startswith("NOT_FOUND")
    assert refusal(call, GetModelStatusRequest()).startswith("INVALID_ARGUMENT")


def test_a_reload_reports_counter_increases_and_failures(channel):
    call = ModelServiceStub(channel).HandleReloadConfigRequest
    counter = "/tensorflow/serving/request_count"
    for _ in range(2):
        response = call(ReloadConfigRequest(config=CONFIG, metric_names=[counter, "/absent"]))
        assert [(m.name, m.int64_value_increase) for m in response.metric] == [(counter, 2)]
    empty = ReloadConfigRequest(config={"model_config_list": {}})
    assert refusal(call, empty) == "INVALID_ARGUMENT: no models"
    assert "model_config_list" in refusal(call, ReloadConfigRequest())


def test_a_reload_needs_a_key_or_the_unix_socket(catalog, tmp_path):
    request, control, socket = ReloadConfigRequest(config=CONFIG), Control(), f"unix:{tmp_path}/s"
    service = Service(catalog, control=control)
    with (
        running(service, socket) as address,
        grpc.insecure_channel(address) as network,
        grpc.insecure_channel(socket) as local,
    ):
        over_network = ModelServiceStub(network).HandleReloadConfigRequest
        assert refusal(over_network, request).startswith("PERMISSION_DENIED")
        assert not control.configs
        ModelServiceStub(local).HandleReloadConfigRequest(request)
        service.settings = ServerConfig(api_key="key")
        over_network(request, metadata=[("authorization", "Bearer key")])
    assert [config.base_path for config in control.configs] == ["/models/n"] * 2
