"""Both kinds of error in finding contacts, and the cost: `python -m tests.bench.contacts DATA`.

DATA holds jd_chats, mtrag and tau_retail. Made-up contacts are planted in their real messages.
"""

import json
import random
import re
import time
from pathlib import Path

import phonenumbers
import typer

from tests.bench.knowledge_sets import lines_of
from tests.engine.rig import Rig
from tiergate.ladder.contact_hiding import Placeholders
from tiergate.text.contacts import contacts_in
from tiergate.text.normalise import normalise

FULL_WIDTH = str.maketrans("0123456789", "０１２３４５６７８９")
FORMATS = [
    getattr(phonenumbers.PhoneNumberFormat, n) for n in ("NATIONAL", "INTERNATIONAL", "E164")
]
PLANTED = 3000


def made_up_phone(chance, region):
    kind = chance.choice([phonenumbers.PhoneNumberType.MOBILE] * 3 + [0])
    number = phonenumbers.example_number_for_type(region, kind)
    number.national_number += chance.randrange(10_000) - number.national_number % 10_000
    written = phonenumbers.format_number(number, chance.choice(FORMATS))
    respelt = (
        written.replace(" ", "-"),
        re.sub("[ ()-]", "", written),
        written.translate(FULL_WIDTH),
    )
    return chance.choice([written, *respelt])


def count_missed(name, messages, make, gap):
    """A contact is missed if any of its letters or digits is left."""
    chance, missed = random.Random(1), {"as typed": 0, "normalised": 0}
    for _ in range(PLANTED):
        text, contact = chance.choice(messages), make(chance)
        at = chance.choice([m.start() for m in re.finditer(r"^|$| |(?<=[一-鿿])(?=[一-鿿])", text)])
        before = text[:at] + (gap or " " * text[:at][-1:].isascii())
        after = (gap or " " * text[at:][:1].isascii()) + text[at:]
        for form, spell in zip(missed, (str, normalise), strict=True):
            whole, wanted = spell(before + contact + after), re.sub(r"\W", "", spell(contact))
            found = "".join(whole[each.start : each.end] for each in contacts_in(whole))
            missed[form] += wanted not in re.sub(r"\W", "", found)
    print(f"{name}: of {PLANTED} planted, missed {missed}")


def count_found(name, texts):
    found = [(text, each) for text in texts for each in contacts_in(text)]
    numbers = sum(len(re.findall(r"\d{7,}", text)) for text in texts)
    phones = [t[max(0, c.start - 16) : c.end] for t, c in found if c.kind == "phone"]
    print(
        f"{name}: {len(texts)} texts with {numbers} runs of 7 digits or more; "
        f"{len(phones)} phones and {len(found) - len(phones)} addresses found"
    )
    return phones


def time_calls():
    rig = Rig()
    rig.ask("return_policy")
    system = rig.shown[0][0]
    for text in ("can I return shoes {}", "where is 2027010{:04}", "ring me on 1381234{:04}"):
        calls = [[system, {"role": "user", "content": text.format(n)}] for n in range(5000)]
        calls = json.loads(json.dumps(calls))
        Placeholders(calls.pop())
        began = time.process_time()
        for turns in calls:
            Placeholders(turns)
        print(f"{text}: {(time.process_time() - began) / len(calls) * 1e6:.1f} µs a call")


def main(data: Path, show: bool = False):
    """`show` prints each phone number that was found, to be read for mistakes."""
    chats = [each for file in data.glob("jd_chats/*.jsonl") for each in lines_of(file)]
    chinese = sorted(turn["text"] for chat in chats for turn in chat["turns"])
    english = [each["text"] for each in lines_of(data / "mtrag/questions.jsonl")]
    goals = [each["goal"] for each in lines_of(data / "tau_retail/tasks.jsonl")]
    texts = {"jd_chats": chinese, "mtrag questions": english, "tau_retail goals": goals}
    texts["mtrag documents"] = [each["text"] for each in lines_of(data / "mtrag/documents.jsonl")]
    for table in ("users", "orders", "products"):
        rows = json.loads((data / f"tau_retail/{table}.json").read_text()).values()
        texts[f"tau_retail {table}"] = list(map(json.dumps, rows))
    for name, its in texts.items():
        phones = count_found(name, its)
        if show:
            print(sorted(set(phones))[:60])
    users = map(json.loads, texts["tau_retail users"])
    addresses = [each["email"] for each in users]
    count_missed("CN phones", chinese, lambda chance: made_up_phone(chance, "CN"), "")
    count_missed("US phones", english + goals, lambda chance: made_up_phone(chance, "US"), " ")
    count_missed("UK phones", english + goals, lambda chance: made_up_phone(chance, "GB"), " ")
    count_missed("addresses in Chinese", chinese, lambda chance: chance.choice(addresses), "")
    count_missed("addresses in English", english, lambda chance: chance.choice(addresses), " ")
    time_calls()


if __name__ == "__main__":
    typer.run(main)
