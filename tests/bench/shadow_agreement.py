"""Checks the shadow run's figures on real pairs of answers, where right and wrong are known.

    python -m tests.bench.shadow_agreement FOLDER

FOLDER holds gsm8k_test.jsonl: a cheap and a premium model's answers to GSM8K, marked right or
wrong by LMSYS for RouteLLM (Apache 2.0). Two right answers agree, and a right and a wrong one do
not. Of two wrong ones the marks say nothing.
"""

import argparse
import json
from collections import Counter
from pathlib import Path
from random import Random

from tiergate.cli.verdicts import with_interval
from tiergate.ladder.grounding import numbers_in
from tiergate.promotion.agreement import agree_in_figures, estimated_share

DRAWS = 2_000
SAMPLES = 100


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    lines = (parser.parse_args().folder / "gsm8k_test.jsonl").read_text("utf-8").splitlines()
    pairs, same_ending = [], 0
    for row in map(json.loads, lines):
        found = agree_in_figures(row["premium_response"], row["cheap_response"])
        right = row["cheap_correct"] + row["premium_correct"]
        pairs.append((found is True, {2: True, 1: False, 0: None}[right]))
        endings = [numbers_in(row[f"{size}_response"])[-1:] for size in ("cheap", "premium")]
        same_ending += right == 1 and endings[0] == endings[1]
    counts = Counter(pairs)
    known = [pair for pair in pairs if pair[1] is not None]
    agreeing = sum(truth for _, truth in known)
    for name, count, of in [
        ("agreement found, all pairs", sum(found for found, _ in pairs), len(pairs)),
        ("agreement found, where known", sum(found for found, _ in known), len(known)),
        ("agreement by the marks", agreeing, len(known)),
        ("verdicts that match the marks", counts[True, True] + counts[False, False], len(known)),
        ("false agreements", counts[True, False], len(known) - agreeing),
        ("false disagreements", counts[False, True], agreeing),
    ]:
        print(f"{name:32}{with_interval(estimated_share(count, of))}")

    print(f"false agreements that end on the very same number: {same_ending}")

    random, truth = Random(0), agreeing / len(known)
    draws = (sum(found for found, _ in random.sample(known, SAMPLES)) for _ in range(DRAWS))
    covered = sum(
        times
        for count, times in Counter(draws).items()
        if (share := estimated_share(count, SAMPLES)).low <= truth <= share.high
    )
    print(f"intervals from {SAMPLES} pairs that hold the marks' figure: {covered / DRAWS:.1%}")


if __name__ == "__main__":
    main()
