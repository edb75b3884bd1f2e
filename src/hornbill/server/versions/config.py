"""Which models to serve, read from command-line paths or TF Serving's ModelServerConfig."""

import functools
import logging
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from hornbill.errors import ModelError, OptionError
from hornbill.formats import remote
from hornbill.formats.options_file import OptionsFile
from hornbill.formats.sources import options_file_in
from hornbill.protocol import messages
from hornbill.server.service.catalog import check_name
from hornbill.server.service.recorder import Recording
from hornbill.server.versions import folders
from hornbill.server.versions.policy import Policy
from hornbill.steps.registry import LOAD_OPTIONS

log = logging.getLogger("hornbill")

_TENSORFLOW = 1


@dataclass(frozen=True)
class ReloadConfig:
    """Settings for polling, retrying and warming up versions. They apply to all models.

    Where TensorFlow Serving has the same setting, the default is the same.
    """

    poll_seconds: float = 1
    """The time between polls. With 0 or less, files are listed only when the config changes."""
    settle_seconds: float = 1
    """How long a version's files must have been unchanged before it loads."""
    retries: int = 5
    retry_seconds: float = 60
    warmup: bool = True
    warmup_iterations: int = 1
    allow_unavailable_labels: bool = False
    prefer_tflite: bool = False
    default_label: str | None = None
    """The label whose version answers requests that name neither a version nor a label."""
    workers: int = 1
    """How many processes run each version. Its engine gets their share of the cores in each."""


@dataclass(frozen=True)
class ModelConfig:
    """One model to serve: its name, where its versions are, and which of them to load."""

    name: str
    base_path: str = field(repr=False)
    """A path or URL: of a folder of numbered versions, or of one model, which is version 1."""
    policy: Policy = field(default_factory=Policy)
    labels: Mapping[str, int] = field(default_factory=dict)
    found_in: Path | None = None
    """The folder of models in which it was found, if any. That is watched for new models."""
    named: bool = True
    """Whether the operator gave `base_path`. A `.toml` file that a client names is only data."""
    recording: Recording | None = None

    def __post_init__(self) -> None:
        check_name(self.name)
        if not remote.is_url(self.base_path):
            path = os.path.expanduser(self.base_path)  # noqa: PTH111 (Path's raises for ~nobody)
            object.__setattr__(self, "base_path", str(Path(path).absolute()))


def configs_from_paths(paths: Iterable[str | Path], name: str | None = None) -> list[ModelConfig]:
    """A config for each model at the command line's PATHs.

    Raises ModelError for a path that holds no model.
    """
    configs: list[ModelConfig] = []
    for given in map(str, paths):
        if remote.is_url(given):
            configs.append(ModelConfig(folders.name_in_url(given), given))
            continue
        path = Path(given).absolute()
        _warn_of_unread_files(path)
        for source in folders.discover(Path(given)):
            base = source.base.absolute()
            inside = path if base != path and not name else None
            configs.append(ModelConfig(source.name, str(base), found_in=inside))
    if name and len(configs) > 1:
        raise OptionError(
            "--model-name and --model-base-path are for one model, but there are "
            f"{[config.name for config in configs]}. Give several as PATHs alone."
        )
    return _distinct([replace(config, name=name or config.name) for config in configs])


def configs_from_message(message: Any, folder: str | Path | None = None) -> list[ModelConfig]:
    """A config for each model in a ModelServerConfig message. Raises OptionError.

    Relative base paths start at `folder`. A client's message has none, so there they are refused.
    """
    if (kind := message.WhichOneof("config")) != "model_config_list":
        raise OptionError(
            f"Expected a model_config_list; got {kind or 'nothing'}. "
            "To serve no model, give an empty list."
        )
    return _distinct([_config(item, folder) for item in message.model_config_list.config])


def read_config_file(path: str | Path) -> list[ModelConfig]:
    """A config for each model in a `--model_config_file`, given by path or URL.

    Relative base paths start at the file's folder. Raises OptionError.
    """
    folder = remote.join(str(path), "..") if remote.is_url(path) else Path(path).absolute().parent
    try:
        message = text_format.Parse(remote.read_text(path), messages.ModelServerConfig())
        return configs_from_message(message, folder)
    except (ModelError, OSError, ValueError, text_format.ParseError) as error:
        problem = str(error)
    raise OptionError(
        f"Expected a model config, as UTF-8 protobuf text, in {remote.where(path)!r}: {problem}"
    )


def _warn_of_unread_files(folder: Path) -> None:
    """Point out options files in `folder` that it does not open by: its models go without them."""
    for file in [] if options_file_in(folder) else sorted(folder.glob("*.toml")):
        with suppress(ModelError, OptionError):  # it is some other program's
            OptionsFile(file, LOAD_OPTIONS, named=False)
            log.warning("%s is not read. To serve by it, give its path.", file)


def _config(item: Any, folder: str | Path | None) -> ModelConfig:
    name, base = item.name, item.base_path
    if item.model_platform not in ("", "tensorflow") or item.model_type > _TENSORFLOW:
        came = item.model_platform or "another model_type"
        raise OptionError(f'The model_platform of {name!r} must be "tensorflow"; got {came!r}.')
    if not (remote.is_url(base) or Path(base).is_absolute() or base.startswith("~")):
        if not (base and folder):
            raise OptionError(
                f"The base_path of {name!r} must be an absolute path or a URL; got {base!r}."
            )
        base = remote.join(str(folder), base) if remote.is_url(folder) else str(Path(folder, base))
    policy, labels = _policy(item.model_version_policy), dict(item.version_labels)
    return ModelConfig(
        name, base, policy, labels, named=folder is not None, recording=_recording(item, folder)
    )


def _recording(item: Any, folder: str | Path | None) -> Recording | None:
    """What a model's `logging_config` asks for. A client may not choose where the server writes."""
    share = item.logging_config.sampling_config.sampling_rate
    prefix = item.logging_config.log_collector_config.filename_prefix
    if not share > 0:
        return None
    if folder is None:
        _warn_unrecorded(item.name, "only a --model_config_file may set it")
    elif not prefix or remote.is_url(prefix) or (remote.is_url(folder) and prefix[0] != "/"):
        _warn_unrecorded(item.name, "its filename_prefix must be a path on this machine")
    else:
        path = Path(folder, os.path.expanduser(prefix))  # noqa: PTH111 (as for base_path)
        return Recording(f"{path}{os.sep if prefix.endswith('/') else '-'}", share)
    return None


@functools.lru_cache(256)  # the config may be read again every second
def _warn_unrecorded(name: str, reason: str) -> None:
    log.warning("Ignoring the logging_config of %r: %s.", name, reason)


def _policy(message: Any) -> Policy:
    match message.WhichOneof("policy_choice"):
        case "all":
            return Policy(latest=None)
        case "specific":
            return Policy(latest=None, specific=frozenset(message.specific.versions))
        case _:
            return Policy(latest=max(1, message.latest.num_versions))


def _distinct(configs: list[ModelConfig]) -> list[ModelConfig]:
    """Return `configs`, or raise OptionError if two have the same name."""
    by_name: dict[str, ModelConfig] = {}
    for config in configs:
        if (first := by_name.setdefault(config.name, config)) is not config:
            raise OptionError(
                f"{remote.where(first.base_path)!r} and {remote.where(config.base_path)!r} "
                f"would both be named {config.name!r}. Rename one, or leave it out."
            )
    return configs
