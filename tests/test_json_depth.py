import json

import pytest

from tiergate.core.json_depth import MAX_JSON_DEPTH, exceeds_json_depth


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (b"[" * MAX_JSON_DEPTH + b"]" * MAX_JSON_DEPTH, False),
        (b"[" * (MAX_JSON_DEPTH + 1) + b"]" * (MAX_JSON_DEPTH + 1), True),
        (b'{"a":' * 100_000, True),
        (json.dumps([{"role": "user"}] * 5000).encode(), False),
        (json.dumps({"text": '\\"' + "[" * 5000}).encode(), False),
        (b'"' + b"[" * 5000, False),
    ],
    ids=["at_limit", "past_limit", "truncated", "wide", "inside_string", "unterminated_string"],
)
def test_depth_counts_only_structural_brackets(document, expected):
    assert exceeds_json_depth(document) is expected
