"""Writes the opcode tables and the Lambda fixture, by asking each Python from 2.7 to 3.14.

usage: python scripts/lambda_tables.py PYTHON...
"""

import base64
import json
import lzma
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "tests/tf/lambdas/samples.txt"

# Runs on every Python. A sample that a Python cannot compile is left out for that Python.
ASK = r"""
import base64, json, marshal, math, opcode, sys
caches = getattr(opcode, "_inline_cache_entries", {})
if isinstance(caches, list):
    caches = dict(zip(opcode.opname, caches))
table = " ".join(
    "%d:%s:%d" % (number, name, caches.get(name, 0))
    for number, name in sorted((n, name) for name, n in opcode.opmap.items())
    if 0 < number < 256 and not name.startswith("INSTRUMENTED")
)
samples = {}
for source in open(sys.argv[1]).read().split("\n\n"):
    name = source[4 : source.index("(")]
    scope = {"math": math}
    try:
        exec(compile(source + "\n", "train.py", "exec"), scope)
    except SyntaxError:
        continue
    f = scope[name]
    answer = None if name.startswith(("tensor_", "refused_")) else repr(f([3, 1, 4, 1, 5]))
    samples[name] = [base64.b64encode(marshal.dumps(f.__code__)).decode(), f.__defaults__, answer]
print(json.dumps(["%d.%d" % sys.version_info[:2], table, samples]))
"""


def main() -> None:
    tables, fixture = {}, {}
    for python in sys.argv[1:]:
        output = subprocess.check_output([python, "-W", "ignore", "-c", ASK, SAMPLES])
        version, tables[version], samples = json.loads(output.splitlines()[-1])
        fixture[version] = {
            name: [base64.b64decode(code).hex(), *rest] for name, (code, *rest) in samples.items()
        }
    (ROOT / "src/hornbill/tf/lambdas/opcodes.json").write_text(json.dumps(tables, indent=0) + "\n")
    SAMPLES.with_suffix(".json.xz").write_bytes(lzma.compress(json.dumps(fixture).encode()))


if __name__ == "__main__":
    main()
