import json
import subprocess
import sys
from datetime import date, datetime
from zipfile import ZipFile

import openpyxl
import pytest

from tiergate.core.errors import TiergateError
from tiergate.rows import Row, read_rows

TEXT = ["text"]
LABELLED = ["text", "intent"]
FIELDS = [{"text": "运费多少", "intent": "fee"}, {"text": "hi, there", "intent": "greeting"}]


@pytest.fixture
def save(tmp_path):
    def write(name, text, encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text.encode(encoding))
        return path

    return write


@pytest.fixture
def workbook(tmp_path):
    def write(hidden=(), **sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            sheet.sheet_state = "hidden" if name in hidden else "visible"
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "a.xlsx")
        return tmp_path / "a.xlsx"

    return write


def refusal(path, required=LABELLED, **options):
    with pytest.raises(TiergateError) as caught:
        read_rows(path, required, **options)
    message = str(caught.value)
    assert message.startswith(str(path))
    assert "\n" not in message
    return message.removeprefix(str(path))


@pytest.mark.parametrize(
    ("name", "text", "lines"),
    [
        ("a.csv", 'text,intent\n运费多少,fee\n"hi, there",greeting', [2, 3]),
        ("A.CSV", '\ufefftext,intent\r\n运费多少,fee\r\n"hi, there",greeting\r\n', [2, 3]),
        ("a.csv", " Text ;INTENT\r运费多少 ;fee\rhi, there;greeting\r", [2, 3]),
        ("a.csv", "sep=;\ntext;intent\n运费多少;fee\nhi, there;greeting\n", [3, 4]),
        ("a.csv", 'intent, text\nfee, 运费多少\ngreeting, "hi, there"\n', [2, 3]),
        ("a.csv", 'Chats,,\n,text,intent,\n,运费多少,fee,\n,,,\n,"hi, there",greeting,\n', [3, 5]),
        ("a.csv", "Exported;May\n\ntext;intent\n运费多少;fee\nhi, there;greeting\n", [4, 5]),
        ("a.csv", ',text,intent\n0,运费多少,fee\n1,"hi, there",greeting\n', [2, 3]),
        ("a.csv", "text;intent\n运费多少;fee\ntext;intent\nhi, there;greeting\n", [2, 4]),
        ("a.csv", '```csv\ntext,intent\n运费多少,fee\n"hi, there",greeting\n```\n', [3, 4]),
        ("a.tsv", "text\tintent\tid\n运费多少\tfee\t\nhi, there\tgreeting\n", [2, 3]),
        ("a.txt", "text\tintent\n运费多少\tfee\nhi, there\tgreeting\n", [2, 3]),
        ("a.jsonl", "\r\n\r\n".join(map(json.dumps, FIELDS)), [1, 3]),
        ("a.json", json.dumps(FIELDS), [1, 1]),
        ("a.json", json.dumps(FIELDS, indent=2), [2, 6]),
    ],
)
def test_the_same_rows_come_back_however_they_were_saved(save, name, text, lines):
    assert read_rows(save(name, text), LABELLED) == list(map(Row, lines, FIELDS, strict=True))


def test_a_message_of_two_lines_keeps_later_line_numbers_right(save):
    rows = read_rows(save("a.csv", 'text,id\r\n"one\r\ntwo",007\r\nthree,8\r\n'), TEXT)
    assert rows == [Row(2, {"text": "one\ntwo", "id": "007"}), Row(4, {"text": "three", "id": "8"})]


def test_one_column_keeps_unquoted_separators(save):
    rows = read_rows(save("a.csv", 'text\nhi, there; ok,\n"a ""b"", c"\n'), TEXT)
    assert [row.fields["text"] for row in rows] == ["hi, there; ok,", 'a "b", c']


def test_plain_text_is_one_message_a_line(save):
    rows = read_rows(save("a.txt", '"hi", there\r\n \r\n在吗\u2028你好\r\n'), TEXT)
    assert rows == [Row(1, {"text": '"hi", there'}), Row(3, {"text": "在吗\u2028你好"})]


def test_json_values_stay_as_parsed_and_empty_ones_are_left_out(save):
    record = {" Text": " hi ", "same": False, "n": 0, "context": {"A": ""}, "id": None, "x": " "}
    [row] = read_rows(save("a.jsonl", json.dumps(record)), ["text", "same"])
    assert row.fields == {"text": " hi ", "same": False, "n": 0, "context": {"A": ""}}


@pytest.mark.parametrize(
    ("name", "text", "start"),
    [
        ("a.csv", "Chats\ntext;label\nhi;x\n", ", line 2: expected a header with text, intent;"),
        ("a.csv", "text,intent,Text\na,b,c\n", ", line 1: column 'text' appears more than once"),
        ("a.csv", "text,intent\na,b\nc, \n", ", line 3: 'intent' is empty"),
        ("a.csv", "text,intent\nhi, there,greeting\n", ", line 2: more cells than the header"),
        ("a.csv", "text,intent,\nhi, there,greeting\n", ", line 2: more cells than the header"),
        ("a.csv", 'text,intent\n"hi,a\nbye,b\n', ", line 2: broken quoting"),
        ("a.csv", "text,intent\n,\n", ": no rows"),
        ("a.csv", "", ": no rows"),
        ("a.json", " [ ] ", ": no rows"),
        ("a.jsonl", '{"text": "a", "intent": "b"}\n{"text": \n', ", line 2: bad JSON"),
        ("a.json", '[\n{"text": "a"}\n{"text": "b"}]', ", line 3: bad JSON"),
        ("a.json", '[\n"hi"]', ", line 2: expected a JSON object"),
        ("a.jsonl", '{"text": "a", "text": "b"}', ", line 1: column 'text' appears more"),
        ("a.jsonl", '{"text": "a", "intent": null}', ", line 1: 'intent' is empty"),
        ("a.xlsx", "text,intent\na,b\n", ": not a readable workbook"),
        ("a.pdf", "text,intent\na,b\n", ": unknown file type"),
    ],
)
def test_a_broken_file_is_refused_with_its_line_and_cause(save, name, text, start):
    assert refusal(save(name, text)).startswith(start)


def test_a_value_that_reads_text_is_not_taken_for_the_header(save):
    path = save("a.csv", "type,body\nimage,\ntext,hello\ntext,bye\n")
    assert refusal(path, TEXT) == ", line 1: expected a header with text; found 'type', 'body'"


def test_a_missing_file_is_named(tmp_path):
    assert refusal(tmp_path / "a.csv") == ": No such file or directory"


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_until_it_is_named(save, encoding):
    path = save("a.csv", "text,intent\n运费多少,fee\n", encoding)
    assert "--encoding gb18030 (or utf-16)" in refusal(path)
    assert read_rows(path, LABELLED, encoding) == [Row(2, FIELDS[0])]


def test_a_misspelt_encoding_is_named(save):
    assert "unknown encoding 'gb1803'" in refusal(save("a.csv", "text"), encoding="gb1803")


def test_a_sheet_gives_strings_and_its_own_row_numbers(workbook):
    table = [[], ["Chats"], [None, "Text ", "ID", "same"], [], [None, 1.5, 20270102001, False]]
    path = workbook(notes=[["Read me"]], chats=table, old=table, hidden=["old"])
    assert read_rows(path, TEXT) == [Row(5, {"text": "1.5", "id": "20270102001", "same": "FALSE"})]


def test_an_id_that_excel_has_rounded_is_refused(workbook):
    path = workbook(chats=[["text", "id"], ["hi", 202701020011234567]])
    assert refusal(path, TEXT).startswith(", line 2: Excel keeps 15 digits")


def test_two_sheets_of_messages_are_ambiguous(workbook):
    path = workbook(may=[["text"], ["hi"]], june=[["text"], ["bye"]])
    assert refusal(path, TEXT) == ": sheets 'may', 'june' each have the columns; keep one"


STRAY_CELL_PROGRAM = """
import re, sys
from pathlib import Path
from tiergate.core.errors import TiergateError
from tiergate.rows import read_rows

try:
    print(read_rows(Path(sys.argv[1]), ["text"]))
except TiergateError as error:
    print(error)
print(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
"""


@pytest.mark.parametrize(
    ("sheet", "result"),
    [
        ("notes", "[Row(line=2, fields={'text': 'hi'})]"),
        ("chats", "line 1048576: more cells than the header names ('stray')"),
    ],
)
def test_a_stray_cell_far_from_the_rest_takes_no_memory(workbook, sheet, result):
    path = workbook(notes=[["Read me"]], chats=[["text"], ["hi"]])
    book = openpyxl.load_workbook(path)
    book[sheet]["Z1048576"] = "stray"
    book.save(path)
    printed = subprocess.check_output([sys.executable, "-c", STRAY_CELL_PROGRAM, path], text=True)
    assert result in printed
    assert int(printed.split()[-1]) < 200_000  # kB


def test_cells_are_read_as_excel_shows_them(workbook):
    header = ["text", "day", "at", "lookup"]
    row = ["one_x000D_\ntwo", date(2027, 1, 2), datetime(2027, 1, 2, 3, 4), "#N/A"]
    fields = {"text": "one\r\ntwo", "day": "2027-01-02", "at": "2027-01-02 03:04:00"}
    assert read_rows(workbook(chats=[header, row, [*header, " "]]), TEXT) == [Row(2, fields)]


@pytest.mark.parametrize(
    ("part", "written", "rewritten"),
    [
        ("xl/styles.xml", b"</fills>", b"<fill/></fills>"),
        ("xl/worksheets/sheet2.xml", b'ref="A1:A2"', b'ref="A1"'),
    ],
)
def test_a_workbook_from_a_careless_exporter_is_read_whole(workbook, part, written, rewritten):
    path = workbook(chats=[["text"], ["hi"]])
    with ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert written in parts[part]
    with ZipFile(path, "w") as archive:
        for name, content in (parts | {part: parts[part].replace(written, rewritten)}).items():
            archive.writestr(name, content)
    assert read_rows(path, TEXT) == [Row(2, {"text": "hi"})]


def test_column_names_are_snake_case_and_keep_a_leading_underscore(save):
    path = save("a.csv", "_id,ID,ＴＥＸＴ（Required）,replyTo,Article  Body,#\n1,2,3,4,5,6\n")
    names = ["_id", "id", "text", "reply_to", "article_body", "#"]
    assert list(read_rows(path, TEXT)[0].fields) == names
