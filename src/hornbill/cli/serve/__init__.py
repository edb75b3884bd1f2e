"""Serve models over REST and gRPC, in place of TensorFlow Serving."""

import argparse

from hornbill.cli.serve.flags import HOST, REST_PORT, add_flags

__all__ = ["HOST", "REST_PORT", "add_flags", "run"]


def run(args: argparse.Namespace) -> None:
    from hornbill.cli.serve.startup import serve

    serve(args)
