"""The folders of `tests/fixtures`: a model that a real old release saved, and its answers.

`case.json` says how a user would load it, and names its inputs and outputs in order. `io.npz` holds
`in.NAME` and `out.NAME` for one call, and `io2.npz` for a second.
"""

import json
from pathlib import Path

import numpy as np

FIXTURES = Path(__file__).with_name("fixtures")


class Case:
    def __init__(self, name):
        self.folder = FIXTURES / name
        self.facts = facts = json.loads((self.folder / "case.json").read_text())
        self.model = self.folder / facts["model"]
        self.options = {
            key: self.folder / facts[key] for key in ("weights", "custom_objects") if facts.get(key)
        }
        if facts.get("needs") == "io_names":
            self.options.update(inputs=facts["inputs"], outputs=facts["outputs"])

    def arrays(self, side, file="io.npz"):
        with np.load(self.folder / file) as recorded:
            names = self.facts[f"{side}puts"]
            return {name.removesuffix(":0"): recorded[f"{side}.{name}"] for name in names}

    def check(self, predict):
        """`predict` takes a dict by name, and answers as `Model.predict` does."""
        for file in ("io.npz", "io2.npz" if (self.folder / "io2.npz").exists() else "io.npz"):
            answer, wanted = predict(self.arrays("in", file)), self.arrays("out", file)
            for name, want in wanted.items():
                got = answer[name] if isinstance(answer, dict) else answer
                assert got.shape == want.shape, name
                if want.dtype.kind == "S":
                    assert got.tolist() == want.tolist(), name
                else:
                    rtol, atol = self.facts.get("rtol", 1e-3), self.facts.get("atol", 1e-4)
                    np.testing.assert_allclose(got, want, rtol, atol, err_msg=name)
