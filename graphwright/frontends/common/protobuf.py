"""Declaring the part of a format's protobuf messages that is read, with no generated code."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


def declare(
    package: str, messages: Mapping[str, str], unions: Collection[str] = ()
) -> dict[str, Any]:
    """The class of each message, in a descriptor pool of their own.

    Each field is ``name=number:type``, with a star before the type if it is repeated. The fields
    of a message in ``unions`` are one oneof, called "value".
    """
    file = descriptor_pb2.FileDescriptorProto(
        name=f"{package}.proto", package=package, syntax="proto3"
    )
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        if name in unions:
            message.oneof_decl.add(name="value")
        for text in fields.split():
            label, number, kind = text.replace("=", ":").split(":")
            field = message.field.add(name=label, number=int(number))
            field.label = field.LABEL_REPEATED if kind[0] == "*" else field.LABEL_OPTIONAL
            if (kind := kind.lstrip("*")) in messages:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{package}.{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
            if message.oneof_decl:
                field.oneof_index = 0
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{package}.{name}"))
        for name in messages
    }
