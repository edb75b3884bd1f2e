"""The gRPC library, set up as both the server and the client need it. Import it from here."""

import os

# Its core reads this once, on import, and otherwise prints each failed handshake to stderr.
if not os.environ.get("HORNBILL_DEBUG"):
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import grpc

__all__ = ["UNLIMITED", "grpc"]

UNLIMITED: dict[str, int | str] = {
    "grpc.max_send_message_length": 2**31 - 1,
    "grpc.max_receive_message_length": 2**31 - 1,
}
"""Channel arguments for messages as large as protobuf allows."""
