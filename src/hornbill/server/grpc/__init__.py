"""TensorFlow Serving's gRPC API and KServe's, with health and reflection, on the running loop."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

from hornbill.errors import OptionError
from hornbill.protocol.channels import UNLIMITED, grpc
from hornbill.protocol.limits import MB
from hornbill.server.grpc.router import Router
from hornbill.server.service import Service

__all__ = ["parse_channel_arguments", "start"]

ChannelArguments = Mapping[str, int | str] | Iterable[tuple[str, int | str]]

# gRPC logs a traceback whenever a client leaves while its reply is being sent.
logging.getLogger("grpc._cython.cygrpc").addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], grpc.aio.InternalError))
)


async def start(
    service: Service,
    addresses: Iterable[str],
    tls: Any = None,
    channel_arguments: ChannelArguments = (),
    reuse_port: bool = False,
) -> grpc.aio.Server:
    """Listen at each `host:port` or `unix:path`. `await server.stop(seconds)` drains and ends.

    `tls` is an `SSLConfig` message. Raises OptionError.
    """
    options = {
        **UNLIMITED,
        "grpc.max_receive_message_length": min(service.settings.limits.max_body_mb * MB, 2**31 - 1),
        "grpc.so_reuseport": int(reuse_port),
        **dict(channel_arguments),
    }
    credentials = None if tls is None else _credentials(tls)
    server = grpc.aio.server(handlers=[Router(service)], options=list(options.items()))
    for address in addresses:
        try:
            if credentials:
                server.add_secure_port(address, credentials)
            else:
                server.add_insecure_port(address)
        except RuntimeError:  # which does not say why
            also = ", and that the TLS key and certificate are a pair in PEM" if credentials else ""
            raise OptionError(
                f"gRPC could not listen at {address}. Check that it is an address of this machine "
                f"that nothing else is using{also}."
            ) from None
    await server.start()
    return server


def parse_channel_arguments(text: str) -> dict[str, int | str]:
    """TensorFlow Serving's `key=value,...`, where a value is a number if it reads as one."""
    arguments: dict[str, int | str] = {}
    for item in filter(None, text.split(",")):
        key, equals, value = map(str.strip, item.partition("="))
        number = int(value) if value.removeprefix("-").isdecimal() else None
        if not (key and equals) or not -(2**31) <= (number or 0) < 2**31:
            raise OptionError(
                f"gRPC's channel arguments are key=value,... with numbers that fit 32 bits; "
                f"got {item!r}."
            )
        arguments[key] = value if number is None else number
    return arguments


def _credentials(tls: Any) -> grpc.ServerCredentials:
    if not (tls.server_key and tls.server_cert) or (tls.client_verify and not tls.custom_ca):
        raise OptionError(
            "TLS needs server_key and server_cert, and client_verify needs custom_ca; one is "
            "empty. Give each as the text of a PEM file."
        )
    return grpc.ssl_server_credentials(
        [(tls.server_key.encode(), tls.server_cert.encode())],
        tls.custom_ca.encode() or None,
        tls.client_verify,
    )
