"""The workers' engines share the cores."""

from contextlib import closing

import pytest

from hornbill.cli.serve import from_flags
from hornbill.core.options import Options
from hornbill.prepare import load_spec
from hornbill.runtime import internals
from hornbill.server.versions import Manager, ModelConfig
from tests.cli.test_serve import LITE, _parse


@pytest.mark.parametrize(
    ("cores", "flags", "each", "shared"),
    [
        (1, [], 1, 1),
        (4, [], 1, 4),
        (32, [], 4, 32),
        (4, ["--workers=1"], 4, 4),
        (7, ["--workers=2"], 3, 7),
        (2, ["--workers=5"], 1, 2),
        (4, ["--threads=3"], 3, 3),
    ],
)
def test_the_cores_are_divided_unless_threads_are_given(monkeypatch, cores, flags, each, shared):
    for module in (from_flags, load_spec):
        monkeypatch.setattr(module, "usable_cores", lambda: cores)
    args = _parse(["serve", *flags])
    options = Options(**from_flags.load_options(args))
    spec = load_spec.LoadSpec(LITE, options, from_flags.reload_config(args).workers)
    assert (spec.engine_threads, spec.threads) == (each, shared)


def test_a_served_engine_starts_with_its_share(monkeypatch):
    monkeypatch.setattr(load_spec, "usable_cores", lambda: 2)
    settings = from_flags.reload_config(_parse(["serve", "--workers=2"]))
    with closing(Manager(lambda _: None, {}, settings)) as manager:
        assert not manager.apply([ModelConfig("m", LITE)])
        model = manager.catalog.find("m").model
        [(name, plan)] = model.report.plans.items()
        assert model._state().prepared().setup(name, plan.single).threads == 1
        assert internals.spec_of(model).options.threads is None  # so calls need not take turns
