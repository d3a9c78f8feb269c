"""Builds and inspects msgspec values by their encoded layout.

This module imports nothing from Tiergate, so a release's interpreter can run it too.
"""

from datetime import UTC, date, datetime
from zlib import crc32

from msgspec import Struct, inspect, structs


def build_sample(annotation, minimal=False):
    """Return a value of type `annotation` in which no field has its default.

    Numbers and strings are derived from each field's encoded path, so that fields differ from each
    other. With `minimal`, optional fields keep their defaults and nullable fields are None.
    """
    return _build_value(inspect.type_info(annotation), "", minimal)


def _build_value(info, path, minimal, default=None):
    number = crc32(path.encode()) % 99_999 + 1

    def build_child(child_info, key, child_default=None):
        return _build_value(child_info, f"{path}/{key}", minimal, child_default)

    match info:
        case inspect.StructType():
            values = {}
            for index, field in enumerate(info.fields):
                if field.required or not minimal:
                    key = index if info.array_like else field.encode_name
                    values[field.name] = build_child(field.type, key, field.default)
            return info.cls(**values)
        case inspect.NamedTupleType():
            return info.cls(*(build_child(f.type, index) for index, f in enumerate(info.fields)))
        case inspect.UnionType():
            if minimal and info.includes_none:
                return None
            member = next(item for item in info.types if not isinstance(item, inspect.NoneType))
            return _build_value(member, path, minimal, default)
        case inspect.ListType():
            return [build_child(info.item_type, 0)]
        case inspect.SetType():
            return {build_child(info.item_type, 0)}
        case inspect.VarTupleType():
            return (build_child(info.item_type, 0),)
        case inspect.TupleType():
            return tuple(build_child(item, index) for index, item in enumerate(info.item_types))
        case inspect.DictType():
            return {build_child(info.key_type, "key"): build_child(info.value_type, "value")}
        case inspect.LiteralType():
            choices = [value for value in info.values if value != default]
            return choices[number % len(choices)]
    return {
        inspect.AnyType: {"list": [number, 0.5, True, None, "文本"]},
        inspect.BoolType: default is not True,
        inspect.IntType: number,
        inspect.FloatType: number / 2**17,
        inspect.StrType: f"值{number}",
        inspect.BytesType: number.to_bytes(16),
        inspect.ByteArrayType: bytearray(number.to_bytes(16)),
        inspect.DateTimeType: datetime.fromtimestamp(number, UTC),
        inspect.DateType: date.fromordinal(number),
    }[type(info)]


def list_fields(value, path="", attribute=None):
    """Return `{encoded path: [attribute name, JSON value]}` for `value` and all that it contains.

    A struct field's path ends in its index or its encoded name, whichever is stored. Fields that
    `omit_defaults` leaves out of the encoding are included. A collection's value is its length.
    """
    if isinstance(value, Struct):
        by_index = value.__struct_config__.array_like
        summary = "struct"
        children = [
            (index if by_index else field.encode_name, getattr(value, field.name), field.name)
            for index, field in enumerate(structs.fields(value))
        ]
    elif isinstance(value, dict):
        summary, children = len(value), [(key, item, None) for key, item in value.items()]
    elif isinstance(value, list | tuple | set):
        items = sorted(value) if isinstance(value, set) else value
        names = getattr(value, "_fields", [None] * len(value))
        summary, children = len(value), zip(range(len(value)), items, names, strict=True)
    else:
        summary, children = value.hex() if isinstance(value, bytes | bytearray) else value, []
    fields = {path: [attribute, summary]}
    for key, child, name in children:
        fields |= list_fields(child, f"{path}/{key}", name)
    return fields


def list_job_fields(job):
    """Like `list_fields`, but a job and its trace events are listed by index: their attribute
    names are not stored."""
    message, route, trace, credit = structs.astuple(job)[:4]
    events = [structs.astuple(event) if isinstance(event, Struct) else event for event in trace]
    return list_fields([message, route, events, credit])


def find_moved_attributes(recorded_fields, current_fields):
    """Return `{recorded path: current path}` for each attribute that kept its name and moved.

    Both arguments are results of `list_fields`. A round trip cannot detect that two fields of one
    type were swapped. A renamed attribute is ignored.
    """

    def index_paths(fields):
        return {(path.rpartition("/")[0], name): path for path, (name, _) in fields.items() if name}

    current_paths = index_paths(current_fields)
    return {
        path: current_paths[key]
        for key, path in index_paths(recorded_fields).items()
        if current_paths.get(key, path) != path
    }
