"""`.onnx` exports, judged by ONNX's checker and a bare ONNX Runtime session."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

import hornbill
from tests.cases import FIXTURES
from tests.support import assert_close


def bare(file):
    onnx.checker.check_model(file, full_check=True)
    assert {opset.domain for opset in onnx.load(file).opset_import} == {""}
    return onnxruntime.InferenceSession(file)


def test_a_file_has_the_models_own_names_in_order_and_a_free_batch_axis(zoo, tmp_path):
    file = hornbill.export(zoo / "towers.keras", tmp_path / "towers.onnx", format="onnx")
    assert list(tmp_path.iterdir()) == [file]
    session, recorded = bare(file), np.load(zoo / "towers.npz")
    with hornbill.load(zoo / "towers.keras") as model:
        signature = model.signature()
    for ends, specs in (
        (session.get_inputs(), signature.inputs),
        (session.get_outputs(), signature.outputs),
    ):
        assert [(end.name, end.shape) for end in ends] == [
            (name, ["batch", *spec.shape[1:]]) for name, spec in specs.items()
        ]
    answers = session.run(["rating", "genre"], {name: recorded[name] for name in ("pair", "age")})
    assert_close(answers[0], recorded["rating"])
    assert_close(answers[1], recorded["genre"])


def test_a_masked_lstm_takes_new_names_and_raises_for_an_id_past_its_table(zoo, tmp_path):
    rename = {"tokens": "ids", "score": "p"}
    version = hornbill.export(zoo / "lstm.h5", tmp_path, format="onnx", rename=rename)
    session, recorded = bare(version / "model.onnx"), np.load(zoo / "lstm.npz")
    assert_close(session.run(["p"], {"ids": recorded["x"]})[0], recorded["y"])
    with pytest.raises(Exception, match="out of data bounds"):
        session.run(None, {"ids": np.int32([[1, 50]])})


def test_labels_are_in_the_metadata_and_what_is_left_out_is_said(zoo, tmp_path, caplog):
    (tmp_path / "hooks.py").write_text("def preprocess(row):\n    return row\n")
    labels = ["chat", "élan", 'a "b"']
    file = hornbill.export(
        zoo / "mlp.keras",
        tmp_path / "m.onnx",
        format="onnx",
        labels=labels,
        hooks=tmp_path / "hooks.py",
    )
    assert json.loads(bare(file).get_modelmeta().custom_metadata_map["labels"]) == labels
    assert "leaves out Hornbill's guards" in caplog.text
    assert "leaves out the steps preprocess." in caplog.text
    assert "labels are not used" not in caplog.text


def test_an_input_that_switches_dropout_is_left_out_and_named(tmp_path, caplog):
    case = FIXTURES / "tf15-frozen-keep-prob"
    session = bare(hornbill.export(case / "frozen.pb", tmp_path / "m.onnx", format="onnx"))
    recorded = np.load(case / "io.npz")
    assert [(end.name, end.shape[0]) for end in session.get_inputs()] == [("input", "batch")]
    (scores,) = session.run(None, {"input": recorded["in.input:0"]})
    assert_close(scores, recorded["out.scores:0"])
    assert "no input 'keep_prob'. It answers as the model does when that is 1.0." in caplog.text
    assert "TensorFlow answers" not in caplog.text


@pytest.mark.parametrize(
    ("signature", "operation"), [("shout", "StringUpper"), ("noisy", "Random")]
)
def test_a_model_that_did_not_convert_is_refused_by_the_operation(
    zoo, tmp_path, signature, operation
):
    with pytest.raises(hornbill.ModelError, match=operation):
        hornbill.export(zoo / "graphs", tmp_path / "m.onnx", format="onnx", signature=signature)
    assert not list(tmp_path.iterdir())
