"""How often the grounding check accepts true sums, and invented numbers, beside real results.

Each task's reads are what the model was given. The answers are made from templates.

python -m tests.bench.retail.grounding DATA_FOLDER
"""

import json
import random
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import mean

import typer

from tests.bench.retail.back_end import Store
from tiergate.ladder.grounding import is_grounded, numbers_in

DRAWS = 10


def true_answers(task, store, results):
    for call in task["calls"]:
        arguments = call["arguments"]
        if call["tool"] == "calculate":
            sum_ = f"${abs(store.calculate(**arguments)):.2f}"
            yield "true: the task's own sum, with its terms", f"{arguments['expression']} is {sum_}"
            yield "true: the task's own sum, alone", f"That is {sum_}"
    variants = {id: v for each in results for id, v in each.get("variants", {}).items()}
    prices = {item["item_id"]: item["price"] for each in results for item in each.get("items", ())}
    for arguments in (call["arguments"] for call in task["calls"]):
        old, new = arguments.get("item_ids", []), arguments.get("new_item_ids", [])
        if old and {*old} <= prices.keys() and {*new} <= variants.keys():
            paid, due = [prices[id] for id in old], [variants[id]["price"] for id in new]
            kind = "difference of an exchange" if new else "refund for some items"
            sum_ = f"${abs(sum(paid) - sum(due)):.2f}"
            yield f"true: {kind}, with its terms", f"From {paid + due}, it is {sum_}"
            yield f"true: {kind}, alone", f"That is {sum_}"
    for each in results:
        if "variants" in each:
            count = sum(variant["available"] for variant in each["variants"].values())
            yield "true: count of variants in stock", f"There are {count} options"


def invented_answers(results, draw):
    prices = [item["price"] for each in results for item in each.get("items", ())] or [100]
    for _ in range(DRAWS):
        price, other = draw.choice(prices), draw.choice(prices)
        yield "invented: an amount with cents", f"${draw.uniform(0.5, 2) * price:.2f}"
        yield "invented: a small difference", f"${draw.uniform(1, 40):.2f}"
        yield "invented: a whole amount", f"${draw.randint(5, 500)}"
        yield "invented: days", f"{draw.randint(2, 30)} days"
        yield "invented: a count up to 20", f"{draw.randint(2, 20)} options"
        wrong = price + other + draw.choice([-10, -1, -0.1, 0.1, 1, 10])
        yield "invented: a slip in adding two stated prices", f"${price} and ${other}: ${wrong:.2f}"


def main(data: Path):
    names = "users", "orders", "products"
    tables = {name: json.loads((data / f"{name}.json").read_text()) for name in names}
    accepted, draw, sizes, seconds = defaultdict(list), random.Random(0), [], []
    for task in map(json.loads, (data / "tasks.jsonl").read_text().splitlines()):
        store, results = Store(tables, task["customer_id"]), []
        for call in task["calls"]:
            with suppress(KeyError):
                if call["tool"].startswith("get_"):
                    result = getattr(store, call["tool"])(**call["arguments"])
                    results += [] if result in results else [result]
        if not results:
            continue
        tags = (f'<result tool="read">{json.dumps(each)}</result>' for each in results)
        given = "\n\n".join([(data / "policy.md").read_text(), *tags, task["goal"]])
        sizes.append(len(json.dumps(results)))
        for kind, answer in (*true_answers(task, store, results), *invented_answers(results, draw)):
            # A number that stands in the results needs no arithmetic, and says nothing of it.
            if numbers_in(answer)[-1] not in numbers_in(given):
                began = time.process_time()
                accepted[kind].append(is_grounded(answer, given))
                seconds.append(time.process_time() - began)
    print(f"{len(sizes)} tasks; results of {mean(sizes):,.0f} bytes, and {max(sizes):,} at most")
    print(f"{mean(seconds) * 1000:.1f} ms of CPU a check, and {max(seconds) * 1000:.0f} at most")
    for kind, verdicts in sorted(accepted.items()):
        print(f"{kind}: {sum(verdicts)} of {len(verdicts)} accepted ({mean(verdicts):.1%})")


if __name__ == "__main__":
    typer.run(main)
