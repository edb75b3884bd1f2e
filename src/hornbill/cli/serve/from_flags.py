"""Builds the server's settings from the flags and the environment, before any model loads."""

import argparse
import logging
import os
import sys
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from hornbill import demo
from hornbill.cli import flags
from hornbill.cli.serve import config_files
from hornbill.cli.serve.flags import GRPC_PORT, MOST_DEFAULT_WORKERS, REST_PORT
from hornbill.errors import OptionError
from hornbill.formats import remote
from hornbill.process.machine import usable_cores
from hornbill.protocol.limits import Limits
from hornbill.server import versions
from hornbill.server.processes.listener import Endpoints, Port, check_socket_path
from hornbill.server.processes.tls import Certificate
from hornbill.server.rest.sites import Site
from hornbill.server.service import ServerConfig
from hornbill.server.service.capacity import Capacity
from hornbill.server.service.recorder import Recording

log = logging.getLogger("hornbill")

KEY_VARIABLE = "HORNBILL_API_KEY"


def models(args: argparse.Namespace) -> list[versions.ModelConfig]:
    """The models to serve: from PATHs, a config file, a base path, or else the environment."""
    paths = [*args.paths, *[demo.MODEL] * args.demo]
    if paths and (args.model_config_file or args.model_base_path):
        raise OptionError(
            "--model_config_file and --model_base_path each say all that is served, but "
            f"{str(paths[0])!r} is given too. Use PATHs alone, or one of those flags alone."
        )
    if paths:
        return versions.configs_from_paths(paths, args.model_name)
    if args.model_config_file:
        return versions.read_config_file(args.model_config_file)
    # These variables are read as TensorFlow Serving's Docker image reads them.
    name, parent = os.environ.get("MODEL_NAME"), os.environ.get("MODEL_BASE_PATH")
    if args.model_base_path:
        return [versions.ModelConfig(args.model_name or name or "default", args.model_base_path)]
    if name or parent:
        name = name or "model"
        base = f"{(parent or '/models').removesuffix('/')}/{name}"
        base = remote.join(parent, name) if parent and remote.is_url(parent) else base
        return [versions.ModelConfig(args.model_name or name, base)]
    raise OptionError("Nothing to serve. Give the PATH of a model, or try --demo.")


def load_options(args: argparse.Namespace) -> dict[str, Any]:
    """The options for `load`. Where one is not given, TensorFlow Serving's flag for it applies."""
    options = flags.load_options(args)
    threads = args.tensorflow_intra_op_parallelism or args.tensorflow_session_parallelism
    if threads := threads or args.tensorflow_inter_op_parallelism:
        options.setdefault("threads", threads)
    if args.saved_model_tags not in ("serve", ""):
        options.setdefault("tags", args.saved_model_tags.split(","))
    return options


def reload_config(args: argparse.Namespace) -> versions.ReloadConfig:
    return versions.ReloadConfig(
        poll_seconds=args.file_system_poll_wait_seconds,
        retries=args.max_num_load_retries,
        retry_seconds=args.load_retry_interval_micros / 1e6,
        warmup=args.enable_model_warmup,
        warmup_iterations=args.num_request_iterations_for_warmup or 1,
        allow_unavailable_labels=args.allow_version_labels_for_unavailable_models,
        default_label=args.default_label or None,
        prefer_tflite=args.prefer_tflite_model,
        workers=workers(args),
    )


def server_config(args: argparse.Namespace) -> ServerConfig:
    key = os.environ.get(KEY_VARIABLE) if args.api_key is None else args.api_key
    if key is not None and not (key.strip() and key.isascii() and key.strip().isprintable()):
        raise OptionError(
            f"The key in {KEY_VARIABLE if args.api_key is None else '--api_key'} must be printable "
            f"ASCII; got {'other text' if key.strip() else 'an empty one'}. Set it, or remove it."
        )
    path = args.monitoring_config_file and config_files.metrics_path(args.monitoring_config_file)
    return ServerConfig(
        api_key=key and key.strip(),
        allow_config_reload=args.allow_config_reload,
        require_all_models=args.require_all_models,
        cors=args.rest_api_enable_cors_support,
        allowed_hosts=_allowed_hosts(args),
        access_log=args.access_log,
        metrics_path=path or ServerConfig().metrics_path,
        rest_timeout_seconds=args.rest_api_timeout_in_ms / 1000,
        grpc_timeout_seconds=args.grpc_timeout_in_ms / 1000,
        tensor_content=args.enable_serialization_as_tensor_content,
        recording=_recording(args),
        record_max_mb=args.record_max_mb,
        limits=Limits(**{item.name: getattr(args, item.name) for item in fields(Limits)}),
        capacity=Capacity(**{item.name: getattr(args, item.name) for item in fields(Capacity)}),
    )


def _recording(args: argparse.Namespace) -> Recording | None:
    folder, share = args.record_requests, args.record_share
    if share is not None and not (folder and 0 <= share <= 1):
        raise OptionError(
            "--record_share takes a number from 0 to 1, together with --record_requests=FOLDER; "
            f"got {share:g}{'' if folder else ' alone'}."
        )
    if not folder:
        return None
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise OptionError(f"--record_requests needs a folder to write in. {error}") from None
    return Recording(f"{folder.absolute()}{os.sep}", 1 if share is None else share)


def _allowed_hosts(args: argparse.Namespace) -> tuple[str, ...]:
    hosts = args.allowed_hosts.replace(",", " ").split()
    for host in hosts:
        if not Site.parse(host) or ("*" in host and host != "*"):
            raise OptionError(
                "--allowed_hosts takes names such as ml.example.com or ml.example.com:8443, "
                "with no scheme or path, or * alone. Correct it."
            )
    # A name given as --host is allowed too, since it may resolve to a loopback address.
    own = f"{args.host}:{args.rest_api_port}"
    if (site := Site.parse(own)) and not site.is_local:
        hosts.append(own)
    return tuple(hosts)


def workers(args: argparse.Namespace) -> int:
    """How many worker processes to run: `--workers`, or else a default for this machine."""
    if sys.platform == "win32" and (args.workers or 1) > 1:
        raise OptionError("Workers cannot share a port on Windows. Leave --workers out.")
    # Each worker would put a copy of the model on the GPU.
    alone = sys.platform == "win32" or "cpu" not in getattr(args, "device", "cpu").lower()
    return int(args.workers or (1 if alone else min(usable_cores(), MOST_DEFAULT_WORKERS)))


def endpoints(args: argparse.Namespace) -> tuple[Endpoints, Port | None, Port | None]:
    """Bind the ports. Returns the workers' Endpoints, the REST port and the gRPC port."""
    ends = _tls_endpoints(args)
    if path := Path(args.grpc_socket_path).absolute() if args.grpc_socket_path else None:
        check_socket_path(path)
    if not (args.rest_api_port or args.port != 0 or path):
        raise OptionError("Both ports are 0, which is off. Give one, or a --grpc_socket_path.")
    if args.rest_api_port and args.rest_api_port == args.port:
        raise OptionError(f"REST and gRPC need a port each; both got {args.port}.")
    rest = Port(args.host, args.rest_api_port, "--rest_api_port") if args.rest_api_port else None
    grpc = _grpc_port(args)
    ends = replace(
        ends,
        grpc_address=grpc.address if grpc else None,
        grpc_socket=path,
        grpc_arguments=args.grpc_channel_arguments,
        drain_delay_seconds=args.drain_delay_seconds,
    )
    return ends, rest, grpc


def _grpc_port(args: argparse.Namespace) -> Port | None:
    """Reserve the gRPC port, or return None if gRPC is off.

    If the user chose another REST port and left `--port` alone, as for a second server on one
    machine, a taken gRPC port is only a warning.
    """
    number = GRPC_PORT if args.port is None else args.port
    if not number:
        return None
    try:
        if number == args.rest_api_port:
            raise OptionError(f"REST has port {number}. Choose another --port.")
        port = Port(args.host, number, "--port")
        port.reserve()
    except OptionError as error:
        if args.port or args.rest_api_port in (0, REST_PORT):
            raise
        log.warning("No gRPC port is open. %s", error)
        return None
    return port


def _tls_endpoints(args: argparse.Namespace) -> Endpoints:
    """Endpoints that hold only the TLS settings, after checking that their files can be used."""
    if args.use_alts_credentials:
        raise OptionError(
            "--use_alts_credentials is not supported, and to ignore it would leave gRPC "
            "unencrypted. Use --ssl_config_file, or --tls_cert and --tls_key."
        )
    grpc = config_files.ssl_config(args.ssl_config_file) if args.ssl_config_file else None
    if not (args.tls_cert or args.tls_key or args.tls_client_ca):
        if grpc and args.rest_api_port:
            log.warning("--ssl_config_file secures gRPC alone. --tls_cert secures REST too.")
        return Endpoints(grpc_tls=grpc)
    if not (args.tls_cert and args.tls_key):
        raise OptionError("TLS needs both --tls_cert and --tls_key. Give the one that is missing.")
    certificate = Certificate(args.tls_cert, args.tls_key, args.tls_client_ca)
    certificate.for_rest()
    return Endpoints(grpc_tls=grpc or certificate.for_grpc(), rest_tls=certificate)
