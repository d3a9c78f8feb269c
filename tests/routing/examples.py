"""Model-written messages for a small classifier to learn, and some that fit no intent."""

from pathlib import Path

from tiergate.routing.labelled import as_examples, read_labelled

FILE = Path(__file__).with_name("shop_messages.tsv")
EXAMPLES = as_examples(read_labelled(FILE).messages)
OFF_TOPIC = ["who invented the telescope", "my hamster escaped", "长江有多长", "zxqv", "教我打太极"]
