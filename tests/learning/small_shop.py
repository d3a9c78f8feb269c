"""A shop with three of the sample's intents, whose classifier is fitted in a moment."""

import json
import shutil

from tiergate.learning.evidence import TrafficRow
from tiergate.policy.pack import load_pack
from tiergate.sandbox.starter import HERE

INTENTS = {"warranty": "small", "newsletter": "small", "complaint": "human"}
CHESS = [
    f"teach me the {name} opening in chess" for name in ("french", "dutch", "italian", "scotch")
]
NOW = 1_800_000_000_000


def write_small_pack(folder, examples=8):
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "intents").mkdir(parents=True)
    general = (HERE / "pack" / "pack.toml").read_text()
    messages = general[general.index("[messages.handoff]") : general.index("[unknown]")]
    (folder / "pack.toml").write_text(general[: general.index("[sensitive]")] + messages)
    sample = load_pack(HERE / "pack").intents
    for name, tier in INTENTS.items():
        texts = json.dumps(sample[name].examples.root["en"][:examples], ensure_ascii=False)
        text = f'description = "{name}"\ntier = "{tier}"\nexamples.en = {texts}\n'
        (folder / "intents" / f"{name}.toml").write_text(text)


def heard(texts, at=NOW, label=None, writer=None):
    """Each text is by a writer of its own, unless one is named."""
    return [(TrafficRow(text, writer or f"w{text}"), at, label) for text in texts]
