import json

import pytest

from tiergate.core.errors import TiergateError
from tiergate.learning.traffic_file import read_traffic

ASKING = {"role": "assistant", "text": "Where should the refund go?"}


def read(tmp_path, *rows):
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return read_traffic(tmp_path / "rows.jsonl")


def test_a_writer_is_the_customer_else_the_conversation_else_the_text(tmp_path):
    rows = read(
        tmp_path,
        {"text": "one", "customer_id": 7, "conversation_id": "a"},
        {"text": "two", "customer_id": 7, "conversation_id": "b"},
        {"text": "three", "conversation_id": 7},
        {"text": "Order 123456789!"},
        {"text": "order 987654321"},
    )
    writers = [row.writer for row in rows]
    assert writers[0] == writers[1] != writers[2] != writers[3] == writers[4]


def test_a_conversation_gives_its_customers_turns_and_marks_replies(tmp_path):
    turns = [{"role": "user", "text": "Refund"}, ASKING, {"role": "user", "text": "PayPal"}]
    rows = read(tmp_path, {"turns": turns}, {"text": "card", "history": [ASKING]})
    assert [(row.text, row.is_reply) for row in rows] == [
        ("refund", False),
        ("paypal", True),
        ("card", True),
    ]
    assert rows[0].writer == rows[1].writer


@pytest.mark.parametrize(
    ("row", "cause"), [({"body": "x"}, "'text' is empty"), ({"text": "x", "history": 3}, "history")]
)
def test_a_bad_row_is_named(tmp_path, row, cause):
    with pytest.raises(TiergateError, match=f"line 2: .*{cause}"):
        read(tmp_path, {"text": "fine"}, row)


@pytest.mark.parametrize(
    "name",
    [
        "Customer Id",
        "customer-id",
        "customerID",
        "CUSTOMERID",
        "Customer\u00a0 ID:",
        "customer.id *",
    ],
)
@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_customer_id_column_is_read_in_any_spelling(tmp_path, name, suffix):
    texts, path = ["one", "two"], tmp_path / f"rows{suffix}"
    csv_lines = [f"Text,{name}", *(f"{text},c1" for text in texts)]
    json_lines = [json.dumps({"Text": text, name: "c1"}) for text in texts]
    path.write_text("\n".join(csv_lines if suffix == ".csv" else json_lines))
    assert [row.writer for row in read_traffic(path)] == ["customer_id c1"] * 2
