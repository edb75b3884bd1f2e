"""The protobuf messages of `protos/`, by their short names: `messages.PredictRequest()`.

They live in a private pool, so that TensorFlow's own can share the process. `make protos` compiles
them into `descriptors.binpb`, which unlike generated code loads on any release of protobuf.
"""

from importlib.resources import files
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

POOL = descriptor_pool.DescriptorPool()

_compiled = files(__package__).joinpath("protos", "descriptors.binpb").read_bytes()
_descriptors = {}
for _file in descriptor_pb2.FileDescriptorSet.FromString(_compiled).file:
    _descriptors.update(POOL.AddSerializedFile(_file.SerializeToString()).message_types_by_name)


def __getattr__(name: str) -> Any:
    if name not in _descriptors:
        raise AttributeError(f"There is no message {name!r}")
    message = globals()[name] = message_factory.GetMessageClass(_descriptors[name])
    return message
