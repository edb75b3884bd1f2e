"""Show a model's signatures, which engine runs it and why, and an example request."""

import argparse
import dataclasses
import json
from typing import TYPE_CHECKING, Any

from hornbill.cli import flags, models, serve

if TYPE_CHECKING:
    from hornbill.core.signature import TensorSpec
    from hornbill.prepare.plan import Trial
    from hornbill.runtime import Model

Facts = dict[str, Any]


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=models.HELP)
    parser.add_argument("--json", action="store_true", help="print JSON, for programs to read")
    flags.add_load_flags(parser)


def run(args: argparse.Namespace) -> None:
    from hornbill.cli.example import curl_line
    from hornbill.runtime import load
    from hornbill.server.service.example import example_request

    options = flags.load_options(args)
    name, location = models.locate(args.model)
    with load(location, **options) as model:
        facts = _facts(model)
        url = f"http://{serve.HOST}:{serve.REST_PORT}"
        facts["example"] = curl_line(url, name, example_request(model))
    print(json.dumps(facts, indent=2) if args.json else _text(facts))


def _facts(model: "Model") -> Facts:
    report = model.report
    return {
        "format": report.format,
        "written_by": report.written_by,
        "engine": model.engine,
        "signatures": {
            name: {
                "inputs": _tensors(signature.inputs),
                "columns": {key: dataclasses.asdict(c) for key, c in signature.columns.items()},
                "outputs": _tensors(signature.outputs),
                "engine": report.plans[name].engine,
                "precision": report.plans[name].precision,
                "agreements": [dataclasses.asdict(a) for a in report.plans[name].single.agreements],
                "notes": report.plans[name].notes,
                "trials": [_trial(trial) for trial in report.plans[name].trials],
            }
            for name, signature in model.signatures.items()
        },
    }


def _trial(trial: "Trial") -> Facts:
    facts = dataclasses.asdict(trial)
    facts["out"] = facts.pop("rejected")
    return facts


def _tensors(specs: dict[str, "TensorSpec"]) -> Facts:
    return {
        name: {
            "dtype": "string" if spec.dtype.kind == "O" else spec.dtype.name,
            "shape": spec.shape,
        }
        for name, spec in specs.items()
    }


def _text(facts: Facts) -> str:
    from hornbill.datafiles.terminal import printable

    lines = _columns(
        [
            ["Format", facts["format"]],
            ["Written by", facts["written_by"]],
            ["Engine", facts["engine"]],
        ]
    )
    for name, signature in facts["signatures"].items():
        lines += ["", f"Signature {name}, on {signature['engine']}"]
        lines += [f"  {line}".rstrip() for line in _signature_lines(signature)]
    lines += ["", "Example request, once `hornbill serve` runs it", facts["example"]]
    return "\n".join(map(printable, lines))


def _signature_lines(signature: Facts) -> list[str]:
    tensors = [
        [
            role,
            name,
            spec["dtype"],
            "any shape" if spec["shape"] is None else str(spec["shape"]),
            _holding(signature["columns"].get(name)) if role == "input" else "",
        ]
        for role in ("input", "output")
        for name, spec in signature[f"{role}s"].items()
    ]
    trials = [
        [
            ", ".join(filter(None, [trial["engine"], trial["variant"]])),
            _closeness(trial),
            _duration(trial["seconds"]),
            _duration(trial["batch_seconds"]),
            "out: " + " ".join(trial["out"].split()) if trial["out"] else "",
        ]
        for trial in signature["trials"]
    ]
    closeness = "agreement" if signature["agreements"] else "error"
    heading = ["engine", closeness, "one row", "per row in a batch", ""]
    return [*_columns(tensors), *signature["notes"], "", *_columns([heading, *trials])]


def _holding(column: Facts | None) -> str:
    """What a raw column holds, such as a category and its values."""
    if column is None:
        return ""
    values = [f"{value!r:.30}" for value in column["values"]]
    shown = values if len(values) <= 6 else [*values[:5], f"and {len(values) - 5} more"]
    others = ", or any other" if values and not column["closed"] else ""
    kind = f"{column['kind']}: {', '.join(shown)}" if values else str(column["kind"])
    return kind + others + (", or null" if column["nullable"] else "")


def _closeness(trial: Facts) -> str:
    if trial["agreements"]:
        return f"{min(item['share'] for item in trial['agreements']):.1%}"
    return "-" if trial["error"] is None else f"{trial['error']:.2g}"


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds < 1e-5:
        return f"{seconds * 1e6:.2f} us"
    return f"{seconds * 1e6:.0f} us" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"


def _columns(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
