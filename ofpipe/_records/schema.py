"""Builds the message classes of proto/ from the descriptors that tools/compile_schema.py wrote."""

from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, message_factory

_descriptors = resources.files("ofpipe._records").joinpath("schema.binpb").read_bytes()
MESSAGES: dict[str, Any] = message_factory.GetMessages(
    descriptor_pb2.FileDescriptorSet.FromString(_descriptors).file
)
OFRecord = MESSAGES["ofpipe.OFRecord"]
