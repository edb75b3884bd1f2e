"""Serve models over TensorFlow Serving's REST API."""

import argparse
import contextlib
import dataclasses
import logging
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hornbill import demo
from hornbill.cli import flags
from hornbill.errors import HornbillError, ModelError, OptionError

if TYPE_CHECKING:
    from hornbill.server.catalog import Servable
    from hornbill.server.folders import Source

log = logging.getLogger("hornbill")

HOST = "127.0.0.1"
REST_PORT = 8501


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "paths",
        nargs="*",
        type=Path,
        metavar="PATH",
        help="a model, a folder of numbered versions, or a folder of those",
    )
    add("--demo", action="store_true", help="serve the built-in digit classifier as 'digits'")
    add("--model-name", metavar="NAME", help="the model's name in URLs (default: PATH's stem)")
    add(
        "--model-base-path",
        type=Path,
        metavar="PATH",
        help="one model or its folder of versions, named 'default' without --model-name",
    )
    add("--host", default=HOST, help=f"the address to listen on (default: {HOST})")
    add(
        "--rest-api-port",
        type=_port,
        default=REST_PORT,
        metavar="PORT",
        help=f"the HTTP port (default: {REST_PORT})",
    )
    add("--port", type=int, help="TensorFlow Serving's gRPC port: accepted, and unused")
    flags.add_load_flags(parser)


def run(args: argparse.Namespace) -> None:
    from hornbill.server.catalog import Catalog
    from hornbill.server.listener import Listener
    from hornbill.server.rest import RestApp
    from hornbill.server.service import Service

    options = flags.load_options(args)
    sources = _sources(args)
    demo_name = next((source.name for source in sources if source.path == demo.MODEL), None)
    listener = Listener(args.host, args.rest_api_port)
    if args.port is not None:
        log.warning("--port=%d is unused: this server speaks REST, not gRPC.", args.port)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # an exit that closes the models
    with contextlib.ExitStack() as models:
        servables = _load(sources, options, models)
        app = RestApp(Service(Catalog.of(servables)))
        listener.run(app, on_ready=lambda: _announce(listener.url, servables, demo_name))


def _port(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 65536):
        raise argparse.ArgumentTypeError(f"expected a port from 1 to 65535, but got {text!r}")
    return int(text)


def _sources(args: argparse.Namespace) -> list["Source"]:
    from hornbill.server.catalog import check_name
    from hornbill.server.folders import discover

    paths = [*args.paths, *filter(None, [args.model_base_path, args.demo and demo.MODEL])]
    if not paths:
        raise OptionError("Nothing to serve. Give the PATH of a model, or try --demo.")
    sources = [source for path in paths for source in discover(path)]
    if name := args.model_name or (args.model_base_path and "default"):
        check_name(name)
        if len(sources) > 1:
            raise OptionError(
                "--model-name and --model-base-path are for one model, but there are "
                f"{[source.name for source in sources]}. Give several as PATHs alone."
            )
        return [dataclasses.replace(sources[0], name=name)]
    by_name: dict[str, Source] = {}
    for source in sources:
        if (first := by_name.setdefault(source.name, source)) is not source:
            raise OptionError(
                f"{str(first.path)!r} and {str(source.path)!r} would both be named "
                f"{source.name!r}. Rename one, or leave it out."
            )
    return sources


def _load(
    sources: list["Source"], options: dict[str, Any], models: contextlib.ExitStack
) -> list["Servable"]:
    """Load what can be loaded: one bad model among several does not keep the others down."""
    from hornbill.runtime import load
    from hornbill.server.catalog import Servable

    servables = []
    for source in sources:
        try:
            model = load(source.path, **options)
        except HornbillError as error:
            if len(sources) == 1:
                raise
            log.error("Not serving %r: %s", source.name, error)
        else:
            models.callback(model.close)
            servables.append(Servable(source.name, source.version, model))
    if not servables:
        raise ModelError(f"None of the {len(sources)} models could be loaded.")
    return servables


def _announce(url: str, servables: list["Servable"], demo_name: str | None) -> None:
    from hornbill.cli.example import curl_line, demo_request, example_request

    lines = []
    for servable in servables:
        name, model = servable.name, servable.model
        lines.append(f"Serving {name!r}, version {servable.version}, on {model.engine}. Try:")
        if name == demo_name:
            body, digit = demo_request()
            lines.append(f"# A handwritten {digit}. The answer is the probability of 0 to 9.")
        else:
            body = example_request(model)
        lines += [curl_line(url, name, body), ""]
    print(*lines, f"Ready at {url}. Ctrl-C stops it.", sep="\n", flush=True)
