"""Labels change only the signatures that other steps add. Without one, the user is told."""

import numpy as np

import hornbill
from tests.server.running import serve

LABELS = ["a", "b", "c"]
WARNING = "The labels are not used, so 'mlp.keras' answers with its own output."


def test_load_warns_and_the_answer_stays_the_models_own(zoo, caplog):
    with hornbill.load(zoo / "mlp.keras", labels=LABELS) as model:
        assert isinstance(model.predict(model.signature().example()), np.ndarray)
    assert caplog.text.count(WARNING) == 1


def test_features_alone_put_the_labels_to_use(zoo, caplog):
    with hornbill.load(zoo / "mlp.keras") as plain:
        [spec] = plain.signature().inputs.values()
    row = {f"x{n}": 0.5 for n in range(spec.shape[1])}
    with hornbill.load(zoo / "mlp.keras", labels=LABELS, features=list(row)) as model:
        assert sorted(model.predict(row)["classes"][0]) == [b"a", b"b", b"c"]
    assert WARNING not in caplog.text


def test_the_server_warns(zoo, tmp_path):
    (tmp_path / "labels.txt").write_text("\n".join(LABELS))
    with serve(zoo / "mlp.keras", "--labels", tmp_path / "labels.txt", "--workers=1") as server:
        assert server.log.count(WARNING) == 1
