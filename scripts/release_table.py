"""Write the table behind `hornbill export --for-tensorflow`, from TensorFlow's own wheels.

usage: python scripts/release_table.py FOLDER

Wheels that FOLDER lacks are downloaded into it with pip, about 5 GB in all. None is installed or
imported: each has a generated Python wrapper for every operation, which names its attributes.
"""

import ast
import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

from tensorflow.core.framework.op_def_pb2 import OpList

TABLE = Path(__file__).parents[1] / "src/hornbill/tf/export/releases.json"
NEWEST = 22
RELEASES = ["1.15", *(f"2.{minor}" for minor in range(NEWEST + 1))]
PLATFORMS = ["manylinux2010_x86_64", "manylinux2014_x86_64", "manylinux_2_27_x86_64"]


def wheel(release, folder):
    """The first wheel of a minor release, so that the table holds for all its patches."""
    version = "2.16.1" if release == "2.16" else f"{release}.0"  # there was no 2.16.0
    pattern = f"tensorflow*-{version}-*.whl"
    if not any(folder.glob(pattern)):
        package = "tensorflow" if release == "2.0" else "tensorflow-cpu"
        python = "3.7" if RELEASES.index(release) <= RELEASES.index("2.11") else "3.11"
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--no-cache-dir"]
        wanted = [f"--python-version={python}", *(f"--platform={name}" for name in PLATFORMS)]
        subprocess.run([*pip, *wanted, "-d", folder, f"{package}=={version}"], check=True)
    return next(folder.glob(pattern))


def names(path, before):
    """Every "Operation" and "Operation.attribute" in a wheel. `before` are the last release's."""
    found = set()
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if re.search(r"/gen_\w+\.py$", name) and "/contrib/" not in name:
                source = archive.read(name).decode()
                found.update(list(embedded(source)) or wrapped(source, before))
    return found


def embedded(source):
    """Until 2.0, each module ends with its operations' definitions."""
    for literal in re.findall(r'(?m)^_op_def_lib = _InitOpDefLibrary\((b".*")\)$', source):
        for operation in OpList.FromString(ast.literal_eval(literal)).op:
            yield operation.name
            yield from (f"{operation.name}.{item.name}" for item in operation.attr)


def wrapped(source, before):
    for function in source.split("\ndef "):
        call = re.search(r'_apply_op_helper\(\s*"(\w+)"|execute\(\s*b"(\w+)"', function)
        if not call:
            continue
        yield (operation := call[1] or call[2])
        for listed in re.findall(r"_attrs = \((.*?)\)\n +_\w+ =", function, re.S):
            yield from (f"{operation}.{name}" for name in re.findall(r'"(\w+)",', listed))
        # A few of TF1's operations have no eager form and no result, and so no such list.
        if "does not support eager" in function and "_attrs = " not in function:
            yield from (name for name in before if name.startswith(f"{operation}."))


def grouped(found):
    """Attributes by operation, as in {"Abs": ". T"}. The dot is the operation itself."""
    groups = {}
    for name in sorted(found):
        operation, _, attribute = name.partition(".")
        groups.setdefault(operation, []).append(attribute or ".")
    return {operation: " ".join(words) for operation, words in groups.items()}


if __name__ == "__main__":
    table, before = {}, set()
    for release in RELEASES:
        now = names(wheel(release, Path(sys.argv[1])), before)
        table[release] = {"added": grouped(now - before), "removed": grouped(before - now)}
        before = now
        print(release, sum("." not in name for name in now), "operations", flush=True)
    TABLE.write_text(json.dumps(table, indent=0) + "\n")
