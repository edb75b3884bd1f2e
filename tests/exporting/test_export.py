"""Whole exports, judged by TensorFlow alone. Each takes two TensorFlow processes."""

import json
import os
import stat
import subprocess
import sys

import numpy as np
import pytest

import hornbill
from hornbill.core.bundle import Bundle
from hornbill.server.versions import warmup
from tests.support import assert_close

pytestmark = pytest.mark.slow

OLD = os.environ.get("HORNBILL_TEST_TF28")
needs_old = pytest.mark.skipif(not OLD, reason="needs a TensorFlow 2.8 in HORNBILL_TEST_TF28")
each_tensorflow = pytest.mark.parametrize(
    "python", [sys.executable, pytest.param(OLD, marks=needs_old)], ids=["this", "2.8"]
)
LABELS = ["cat", "dog", "eel"]


def pictures(made):
    return {"image_bytes": [f"@{made / name}" for name in ("noise.jpg", "noise.png")]}


@pytest.fixture(scope="module")
def pets(made, tmp_path_factory):
    """Exported by the command, with what it said."""
    dest = tmp_path_factory.mktemp("exports") / "pets"
    (made / "labels.txt").write_text("\n".join(LABELS))
    flags = "--image-scale=-1..1 --image-resize nearest --top 2 --for-tensorflow 2.8"
    command = [
        sys.executable,
        "-m",
        "hornbill",
        "export",
        made / "pets.keras",
        dest,
        *flags.split(),
    ]
    command += ["--labels", made / "labels.txt", "--signature-names", "predict"]
    done = subprocess.run(command, capture_output=True, text=True, umask=0o027)
    assert (done.returncode, done.stdout.strip()) == (0, str(dest / "1")), done.stderr
    return dest / "1", done.stderr


def test_the_command_writes_a_version_that_tf_serving_can_take(pets):
    version, said = pets
    assert "ignores EXIF" in said
    for path in (version.parent, *version.parent.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) == (0o750 if path.is_dir() else 0o640), path
    requests = [log.predict_log.request for log in warmup.read(version / warmup.RECORDS)]
    assert {request.model_spec.signature_name: list(request.inputs) for request in requests} == {
        "serving_default": ["photo"],
        "predict": ["photo"],
        "image": ["image_bytes"],
    }


@each_tensorflow
def test_labels_come_best_first_in_plain_tensorflow(pets, made, plain, python):
    want = np.array(json.loads((made / "scores.json").read_text())["-1..1 nearest"])
    [answers] = plain([(pets[0], "image", pictures(made))], python)
    for answer in answers:
        assert answer["classes"] == np.array(LABELS)[np.argsort(-want)[:, :2]].tolist()
        np.testing.assert_allclose(answer["scores"], -np.sort(-want)[:, :2], atol=1e-3)


@each_tensorflow
def test_each_scale_gives_keras_s_scores_in_plain_tensorflow(pets, made, plain, tmp_path, python):
    """The writer runs in this process, which saves twenty starts of TensorFlow."""
    from hornbill.steps.build import build_pipelines
    from hornbill.steps.export_layout import ExportLayout
    from hornbill.steps.image.step import ImageStep
    from hornbill.tf.export.writer import ExportWriter

    scores = json.loads((made / "scores.json").read_text())
    writer = ExportWriter(pets[0], 1)
    for case in scores:
        (tmp_path / case).mkdir()
        image = build_pipelines(Bundle(pets[0]), "predict", [ImageStep(*case.split())])["image"]
        layout = ExportLayout({"serving_default": "predict"}, {}, pipelines=(image,))
        writer.write(layout, tmp_path / case)
    answers = plain([(tmp_path / case, "image", pictures(made)) for case in scores], python)
    for (case, want), ways in zip(scores.items(), answers, strict=True):
        for answer in ways:
            np.testing.assert_allclose(answer["kind"], want, atol=1e-3, err_msg=case)


@needs_old
def test_tensorflow_2_8_runs_what_is_let_through_and_fails_on_what_is_refused(
    made, zoo, plain, tmp_path
):
    with pytest.raises(hornbill.ModelError, match="StatelessShuffle"):
        hornbill.export(made / "novel", tmp_path / "novel", for_tensorflow="2.8")
    novel = hornbill.export(made / "novel", tmp_path / "novel")
    assert novel.name == "1"
    lstm = hornbill.export(zoo / "lstm.h5", tmp_path / "lstm", for_tensorflow="2.8")
    recorded = np.load(zoo / "lstm.npz")
    calls = [(novel, {"x": [[1, 2, 3]]}), (lstm, {"tokens": recorded["x"]})]
    failure, answers = plain([(folder, "serving_default", x) for folder, x in calls], OLD)
    assert "Op type not registered 'StatelessShuffle'" in failure
    for answer in answers:
        assert_close(answer["score"], recorded["y"])


def test_what_a_release_lacks_is_refused_by_name(made):
    from hornbill.tf.export.releases import fit
    from hornbill.tf.graph import meta_graph

    graph = meta_graph.read(made / "novel").graph_def
    product = graph.node.add(name="product", op="MatMul")
    product.attr["grad_a"].b, product.attr["grad_b"].b = True, False
    fit(graph, "2.22")
    with pytest.raises(hornbill.ModelError) as refusal:
        fit(graph, "2.8")
    assert "needs the attribute grad_a of MatMul, the operation StatelessShuffle," in str(
        refusal.value
    )
    with pytest.raises(hornbill.OptionError, match=r"one of 1\.15, 2\.0"):
        fit(graph, "1.4")


def test_optimizer_slots_are_dropped_and_tables_kept(made, tmp_path):
    import tensorflow as tf

    def shapes(folder):
        return [shape for _, shape in tf.train.list_variables(str(folder / "variables/variables"))]

    version = hornbill.export(made / "trained", tmp_path)
    assert (shapes(made / "trained").count([1, 2]), shapes(version).count([1, 2])) == (3, 1)
    loaded = tf.saved_model.load(str(version))
    assert len(loaded.variables) == 2
    answer = loaded.signatures["serving_default"](word=tf.constant(["dog", "cat", "eel"]))
    assert_close(answer["y"], np.load(made / "trained.npy"))


def test_renamed_inputs_keep_their_order_and_their_engine(zoo, tmp_path):
    import tensorflow as tf

    recorded = np.load(zoo / "towers.npz")
    with hornbill.load(zoo / "towers.keras") as model:
        with pytest.raises(hornbill.OptionError, match="'pair', 'age'"):
            hornbill.export(model, tmp_path, rename={"pear": "ids"})
        with pytest.raises(hornbill.OptionError, match="one name"):
            hornbill.export(model, tmp_path, rename={"pair": "age"})
        version = hornbill.export(model, tmp_path, rename={"pair": "a/ids", "genre": "kind"})
    feed = {"a/ids": recorded["pair"], "age": recorded["age"]}
    call = (loaded := tf.saved_model.load(str(version))).signatures["serving_default"]
    assert loaded.variables
    assert_close(call(**tf.nest.map_structure(tf.constant, feed))["kind"], recorded["genre"])
    with hornbill.load(version, engine="onnxruntime") as again:
        assert list(again.signature().outputs) == ["rating", "kind"]
        assert_close(again.predict(list(feed.values()))["kind"], recorded["genre"])
        with pytest.raises(hornbill.InputError, match="'a/ids' must hold ids from 0 to 99"):
            again.predict([[[0, 100]], [[1]]])


def test_a_keras_model_s_saved_model_takes_its_real_input_names(tmp_path):
    import keras
    import tensorflow as tf

    inputs = [keras.Input((1,), name=name) for name in ("z-z", "Mid", "1st")]
    model = keras.Model(inputs, keras.layers.Concatenate(name="all")(inputs))
    hornbill.Live(model).write_saved_model(tmp_path / "saved")
    loaded = tf.saved_model.load(str(tmp_path / "saved"))
    feed = {tensor.name: tf.constant([[float(n)]]) for n, tensor in enumerate(inputs)}
    assert loaded.signatures["serving_default"](**feed)["all"].numpy().tolist() == [[0, 1, 2]]


def test_an_lstm_becomes_a_tflite_file_of_built_in_operations(zoo, tmp_path):
    from ai_edge_litert.interpreter import Interpreter

    file = hornbill.export(zoo / "lstm.h5", tmp_path / "lstm.tflite", format="tflite")
    assert list(tmp_path.iterdir()) == [file]
    run, recorded = Interpreter(str(file)).get_signature_runner(), np.load(zoo / "lstm.npz")
    assert_close([run(tokens=row[None])["score"][0] for row in recorded["x"]], recorded["y"])


def test_what_litert_lacks_is_refused_by_name(made):
    from hornbill.tf.export.writer import ExportWriter

    with pytest.raises(hornbill.ModelError, match=r"needs .*StatelessShuffle"):
        ExportWriter(made / "novel", 1).to_lite("serving_default", {}, one_row=False)
