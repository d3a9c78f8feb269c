import json
from pathlib import Path

import pytest

from tiergate.cli.discover import discover
from tiergate.cli.eval_routing import eval_routing
from tiergate.cli.train import train
from tiergate.core.errors import TiergateError
from tiergate.routing.classifier import load_classifier
from tiergate.routing.labelled import read_labelled
from tiergate.sandbox.starter import write_starter

TRAIN = Path(__file__).parents[1] / "routing" / "shop_messages.tsv"
TEST = """Text,Intent
Where is my parcel?,track
运费要多少钱,fee
I forgot my password!,complaint
who invented the telescope,OOS
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, encoder):
    monkeypatch.chdir(tmp_path)  # no tiergate.toml here
    monkeypatch.setenv("TIERGATE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("tiergate.routing.configured.configured_encoder", lambda _: encoder)

    def run(command, *arguments, **options):
        command(*arguments, **options)
        printed = capsys.readouterr().out
        return json.loads(printed) if options.get("as_json") else printed

    return run


def write(name, content):
    Path(name).write_text(content, "utf-8")
    return Path(name)


def test_train_writes_a_classifier_and_names_doubtful_examples(run, encoder):
    file = write("more.tsv", TRAIN.read_text("utf-8") + "包邮吗？\tcoupons\n")
    report = run(train, file, as_json=True)
    classifier = load_classifier(Path("classifier.safetensors"), encoder)
    assert classifier.version == report["version"]
    assert classifier.classify(["where is my parcel"])[0].intent == "track"
    assert (report["thin_intents"], report["conflicting_texts"]) == (["coupons"], ["包邮吗"])
    assert "more than one intent: '包邮吗'" in run(train, file)


def test_both_commands_learn_the_same_from_unlabelled_messages(run):
    chats, test = write("chats.txt", "where is my parcel\nparcel status\n"), write("test.csv", TEST)
    trained = run(train, TRAIN, unlabelled=chats, as_json=True)
    measured = run(eval_routing, TRAIN, test, unlabelled=chats, as_json=True)
    assert trained["version"] == measured["version"] != run(train, TRAIN, as_json=True)["version"]
    assert (trained["unlabelled"], measured["texts_also_in_unlabelled"]) == (2, 1)


def test_train_does_not_write_over_its_input(run):
    file = write("test.csv", TEST)
    with pytest.raises(TiergateError, match="--out"):
        run(train, file, out=file.resolve())
    assert file.read_text("utf-8") == TEST


def test_eval_routing_reports_errors_and_the_tiers_they_reach(run):
    test = write("test.csv", TEST)
    report = run(eval_routing, TRAIN, test, as_json=True)
    assert (report["accuracy"], report["oos_recall"]) == (2 / 3, 1)
    assert report["overall_accuracy"] == report["best_overall_accuracy"] == 3 / 4
    assert (report["too_weak_share"], report["rows_also_in_train"]) == (1 / 4, 1)
    assert "complaint taken for password" in run(eval_routing, TRAIN, test)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,intent,tier\nhi,a,tiny", "line 2: the tier must be one of"),
        ("a.csv", "text,intent,tier\nhi,a,faq\nho,a,human", "line 3: a has the tier human"),
        ("a.csv", "text,intent,tier\nhi,a,faq\nho,A,human", "line 3: a has the tier human"),
        ("a.jsonl", '{"text": "hi", "intent": ["a", "b"]}', "line 1: 'intent' must be text"),
    ],
)
def test_a_bad_label_names_its_line(run, name, content, message):
    with pytest.raises(TiergateError, match=message):
        run(eval_routing, write(name, content), TRAIN)


def test_discover_writes_a_sheet_that_train_reads_and_never_replaces_one(run):
    lines = ["I forgot my password", "=I lost my password", "我忘记密码了", "who won the match"]
    file, out = write("messages.txt", "\n".join(lines)), Path("to_label.csv")
    report = run(discover, file, out=out, min_size=2, as_json=True)
    assert (report["ungrouped"], [c["messages"] for c in report["candidates"]]) == (1, [3])
    expected = {(text, "candidate_1") for text in (lines[0], "'" + lines[1], lines[2])}
    assert set(read_labelled(out).messages) == expected
    assert "candidate_1: 3 messages" in run(discover, file, min_size=2)
    with pytest.raises(TiergateError, match="may hold labels"):
        run(discover, file, out=out)


@pytest.mark.parametrize(
    "spellings",
    [
        ["shipping", "Shipping", "SHIPPING", "ｓｈｉｐｐｉｎｇ", "shipping\u200b"],
        ["order_status", "order status", "Order  Status", "order\u3000status", "OrderStatus"],
        ["order_status", "order＿status", "Order-Status"],
        ["fee", "fee.", "fee。", "“Fee”"],
        ["退货", "退貨", "退 货"],
        ["oos", "OOS", "ｏｏｓ"],
    ],
)
def test_the_spellings_of_a_label_are_one_intent_in_any_order(run, spellings):
    for ordered in (spellings, spellings[::-1]):
        file = write("a.csv", "text,intent\n" + "".join(f"hi,{name}\n" for name in ordered))
        assert {intent for _, intent in read_labelled(file).messages} == {spellings[0]}


def test_labels_that_differ_in_more_than_spelling_stay_apart(run):
    names = ["1-11", "11-1", "111", "c", "c+", "c#", "refund", "refunds", "❤️", "?"]
    file = write("a.csv", "text,intent\n" + "".join(f"hi,{name}\n" for name in names))
    assert [intent for _, intent in read_labelled(file).messages] == names


def test_a_label_that_fits_two_known_intents_names_its_line(run):
    file = write("a.csv", "text,intent\nhi,Fee\nho,fee\nha,FEE")
    with pytest.raises(TiergateError, match="line 4: 'FEE' could be the intent Fee or fee"):
        read_labelled(file, known_intents=["fee", "Fee"])


def test_the_test_file_takes_the_training_files_spelling(run):
    test = write("test.csv", "text,intent\nWhere is my parcel?,Track\n运费要多少钱,ＦＥＥ")
    report = run(eval_routing, TRAIN, test, as_json=True)
    assert (report["accuracy"], report["intents_not_in_train"]) == (1, [])


@pytest.mark.parametrize("with_pack", [False, True])
def test_a_file_takes_the_packs_spelling(run, with_pack):
    write_starter(Path())
    for file in Path("pack/intents").iterdir():
        if "human" not in file.read_text("utf-8") and file.stem != "shipping_fee":
            file.unlink()
    file = write("a.csv", "text,intent\nis postage free,Shipping Fee\ndo you wrap gifts,Gifts")
    intents = run(train, file, with_pack=with_pack, as_json=True)["intents"]
    assert {"shipping_fee", "Gifts"} <= intents.keys() and "Shipping Fee" not in intents
