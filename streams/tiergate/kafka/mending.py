"""Reads the events that producers get slightly wrong, in ways whose meaning is plain."""

import json
from typing import Any
from uuid import UUID

from tiergate.core.events import Feedback, Request
from tiergate.core.json_depth import exceeds_json_depth
from tiergate.kafka.codecs import Decoder, Unreadable, avro_header

UUID_BYTES = 16


class MendingDecoder[T](Decoder[T]):
    """A number is read as its digits, an id in Avro's 16-byte form as a UUID's text, and half a
    surrogate pair, which is left when a producer cuts a text inside an emoji, as U+FFFD."""

    def read(self, payload: bytes) -> T:
        try:
            return self(payload)
        except Unreadable as fault:
            if exceeds_json_depth(payload):
                raise
            return self._mend(payload, fault)

    def _mend(self, payload: bytes, fault: Unreadable) -> T:
        try:
            if header := avro_header(payload):
                text = _as_json(self.avro_fields(header, payload))
            else:
                text = payload.decode("utf-8-sig", "surrogatepass")
            text = json.dumps(json.loads(text, parse_int=str, parse_float=str), ensure_ascii=False)
        except ValueError, TypeError, RecursionError:
            raise fault from None
        return self(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode())


def _as_json(fields: Any) -> str:
    names = *Request.__struct_fields__, *Feedback.__struct_fields__
    known = {name: fields[name] for name in names if name in fields}
    for name, value in known.items():
        if name != "text" and isinstance(value, bytes) and len(value) == UUID_BYTES:
            known[name] = str(UUID(bytes=value))
    return json.dumps(known)
