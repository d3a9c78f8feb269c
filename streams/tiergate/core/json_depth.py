"""The nesting limit for JSON from outside.

Parsers recurse until the C stack ends, so without an explicit limit the accepted depth would
depend on the machine and the thread.
"""

import numpy as np

MAX_JSON_DEPTH = 256
JSON_DEPTH_ERROR = f"JSON is nested too deeply: the limit is {MAX_JSON_DEPTH} levels"

_NON_STRUCTURAL_BYTES = bytes(byte for byte in range(256) if byte not in b'"[]{}')
_DEPTH_CHANGE_BY_BYTE = np.zeros(256, np.int8)
_DEPTH_CHANGE_BY_BYTE[list(b"[{")] = 1
_DEPTH_CHANGE_BY_BYTE[list(b"]}")] = -1


def exceeds_json_depth(document: bytes) -> bool:
    """Return whether arrays and objects in `document` nest deeper than `MAX_JSON_DEPTH`."""
    if document.count(b"[") + document.count(b"{") <= MAX_JSON_DEPTH:
        return False
    # With escaped backslashes and quotes removed, each quote opens or closes a string.
    if b"\\" in document:
        document = document.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = np.frombuffer(document.translate(None, _NON_STRUCTURAL_BYTES), np.uint8)
    in_string = np.logical_xor.accumulate(structure == ord('"'))
    depths = _DEPTH_CHANGE_BY_BYTE[structure[~in_string]].cumsum()
    return bool(depths.max(initial=0) > MAX_JSON_DEPTH)
