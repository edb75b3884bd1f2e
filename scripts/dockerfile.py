"""Reading deploy/Dockerfile, so that checks use its own steps, variables and command."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path
from string import Template

ROOT = Path(__file__).resolve().parents[1]


@dataclass
class Stage:
    steps: list[tuple[str, str]]
    """Each instruction and the rest of its line, after those of the stage that this starts from."""

    def all(self, instruction: str) -> list[str]:
        return [rest for word, rest in self.steps if word == instruction]

    @property
    def entrypoint(self) -> list[str]:
        return json.loads(self.all("ENTRYPOINT")[-1])

    def environment(self, **inherited: str) -> dict[str, str]:
        for pair in shlex.split(" ".join(self.all("ENV"))):
            name, _, value = pair.partition("=")
            inherited[name] = Template(value).safe_substitute(inherited)
        return inherited


def stages() -> dict[str, Stage]:
    found: dict[str, Stage] = {}
    for line in (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "").splitlines():
        word, _, rest = line.partition(" ")
        if word == "FROM":
            parent, _, name = rest.split()
            found[name] = stage = Stage([*found[parent].steps] if parent in found else [])
        elif word.isupper():
            stage.steps.append((word, rest))
    return found


def context() -> list[str]:
    """The paths that .dockerignore lets in."""
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    return [line[1:] for line in lines if line.startswith("!")]
