"""Each manifest fits its published schema, in which an unknown field is an error."""

import ast
import json
import re
from importlib.resources import files

import jsonschema
import kubernetes_validate
import pytest

from scripts.dockerfile import ROOT
from tests.deploy.manifests import MANIFESTS

OLDEST, NEWEST = "1.27", kubernetes_validate.utils.latest_version()
# KServe's own pins clash with ours, so `make test-slow` unpacks it alone, and it is never imported.
KSERVE = ROOT / "build/kserve/kserve/models"
SCALARS = {"str": "string", "int": "integer", "bool": "boolean", "float": "number"}


def kserve_schema(name):
    """A schema from the classes that KServe generates from its OpenAPI document."""
    path = f"kubernetes-json-schema/v{NEWEST}-local-strict/_definitions.json"
    definitions = json.loads((files("kubernetes_validate") / path).read_bytes())["$defs"]
    sources = {path.stem.replace("_", ""): path for path in KSERVE.glob("*.py")}

    def schema(kind):
        if kind in SCALARS:
            return {"type": SCALARS[kind]}
        if inner := re.fullmatch(r"list\[(.+)\]", kind):
            return {"type": "array", "items": schema(inner[1])}
        if inner := re.fullmatch(r"dict\(str, (.+)\)", kind):
            return {"type": "object", "additionalProperties": schema(inner[1])}
        if kind.lower() not in sources:
            found = [key for key in definitions if key.endswith(f".v1.{kind.removeprefix('V1')}")]
            # What neither package describes, our manifests may not use.
            return {"$ref": f"#/$defs/{found[0]}"} if found else False
        text = sources[kind.lower()].read_text()
        types, keys = (
            ast.literal_eval(re.search(rf"{table} = (\{{.*?\}})", text, re.DOTALL)[1])
            for table in ("openapi_types", "attribute_map")
        )
        return {
            "type": "object",
            "properties": {keys[field]: schema(types[field]) for field in types},
            "required": [keys[field] for field in re.findall(r"`(\w+)`, must not be", text)],
            "additionalProperties": False,
        }

    return {**schema(name), "$defs": definitions}


def with_slip(manifest, word):
    return json.loads(json.dumps(manifest).replace(f'"{word}"', f'"{word}s"'))


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
@pytest.mark.parametrize(
    ("kind", "field"),
    [("Deployment", "httpGet"), ("Service", "targetPort"), ("HorizontalPodAutoscaler", "metrics")],
)
def test_kubernetes(kind, field, version):
    kubernetes_validate.validate(MANIFESTS[kind], version, strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(with_slip(MANIFESTS[kind], field), version, strict=True)


@pytest.mark.slow
@pytest.mark.skipif(not KSERVE.exists(), reason="needs KServe's models: run `make test-slow`")
@pytest.mark.parametrize(
    ("kind", "field"), [("ServingRuntime", "httpGet"), ("InferenceService", "storageUri")]
)
def test_kserve(kind, field):
    group, version = MANIFESTS[kind]["apiVersion"].split("/")
    assert group == "serving.kserve.io"
    validator = jsonschema.Draft202012Validator(kserve_schema(version + kind))
    validator.validate(MANIFESTS[kind])
    assert not validator.is_valid(with_slip(MANIFESTS[kind], field))
