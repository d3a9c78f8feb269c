"""The attachment filter, and the cost of long runs in a body."""

import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tiergate.core.events import Turn
from tiergate.door.bodies import AttachmentFilter
from tiergate.door.openai_calls import ChatMessage, CommonParameters
from tiergate.door.references import without_references
from tiergate.door.side_requests import answer_side_request

PAYLOAD = base64.b64encode(bytes(range(256)) * 2).decode()
FRAGMENTS = ['"', "\\", '"url":"', "url", "data", ":", " ", "\n", "图", "x" * 70]


def filter_document(document, chunk_size):
    attachment_filter = AttachmentFilter()
    chunks = [document[start : start + chunk_size] for start in range(0, len(document), chunk_size)]
    return b"".join(map(attachment_filter.filter_chunk, [*chunks, b""]))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    text=st.lists(st.sampled_from(FRAGMENTS)).map("".join),
    chunk_size=st.integers(1, 300),
    indent=st.sampled_from([None, 2]),
    escapes=st.sampled_from([{}, {"/": "\\/"}, {"+": "\\u002B", "=": "\\u003d"}]),
)
def test_filter_removes_only_attachments_at_any_chunk_size(text, chunk_size, indent, escapes):
    def build_document(payload, attachment):
        return [
            {"text": text},
            {"image_url": {"url": attachment, "detail": "low"}},
            {"input_audio": {"data": payload}, "file_data": attachment},
            {"text": f"{text}![](data:image/png;base64,{payload}) {text}"},
        ]

    document = build_document(PAYLOAD, f"data:image/png;base64,{PAYLOAD}\n{text}")
    encoded = json.dumps(document, indent=indent).translate(str.maketrans(escapes)).encode()
    assert json.loads(filter_document(encoded, chunk_size)) == build_document("", "")


def test_data_url_in_a_text_becomes_a_placeholder():
    assert ChatMessage("user", "see data:image/png;base64, here").text == "see [image] here"


def test_reference_is_removed_with_the_white_space_before_it():
    turn = Turn("assistant", f"One moment.\n\n[ref {'a' * 20}] Thanks. ")
    expected = [Turn("assistant", "One moment. Thanks. ")], f"guest-{'a' * 20}"
    assert without_references([turn]) == expected


@pytest.mark.parametrize(
    "unit",
    [" ", "\n", "a", "\\", '"', "[ref ", "data:", "give title for ", "#", "对话起", '"url" '],
)
def test_long_run_is_processed_in_linear_time(unit):
    """A quadratic step on a million characters would exceed pytest's timeout."""
    text = unit * (1_000_000 // len(unit)) + "x"
    document = json.dumps({"content": text, "url": text}).encode()
    assert json.loads(filter_document(document, 1 << 16)) == {"content": text, "url": ""}
    assert ChatMessage("assistant", text).text == text
    assert without_references([Turn("assistant", f"{text} [ref {'a' * 20}]")])[0][0].text == text
    assert not answer_side_request(CommonParameters(), [text], [Turn("user", text)], None, None)
