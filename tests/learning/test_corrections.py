import pytest

from tiergate.core.errors import TiergateError
from tiergate.learning.corrections import read_corrections


def test_a_file_with_no_intent_filled_in_is_refused(tmp_path):
    (file := tmp_path / "review.csv").write_text("text,routed_to,intent\nhello,greeting,\n")
    with pytest.raises(TiergateError, match="no row has an intent"):
        read_corrections(file, "utf-8")


@pytest.mark.parametrize("time", ["2027-01-02T03:04:05Z", "2027-01-02 03:04:05"])
def test_received_at_is_read_in_any_spelling_and_defaults_to_utc(tmp_path, time):
    (file := tmp_path / "review.csv").write_text(f"Text,Intent,Received At\nhi,greeting,{time}\n")
    assert read_corrections(file, "utf-8")[0].written_at == 1_798_859_045_000
