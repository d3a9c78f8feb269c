"""`tiergate eval cache`: the caches' wrong hits and recall on the user's own pairs."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tiergate.cache.thresholds import DEFAULT_THRESHOLD
from tiergate.cli.options import DEFAULT_ENCODING, AsJson, Config, FileEncoding, settings_from
from tiergate.core.errors import TiergateError

if TYPE_CHECKING:
    from tiergate.cache.evaluation import JudgedPair, Pair

_LABELS = {
    **dict.fromkeys(["true", "1", "1.0", "yes", "y", "是"], True),
    **dict.fromkeys(["false", "0", "0.0", "no", "n", "否"], False),
}
_WRONG_HITS_SHOWN = 20


def eval_cache(
    pairs: Annotated[
        Path, typer.Option(help="Rows of a, b and same: whether they may share an answer.")
    ],
    threshold: Annotated[
        float, typer.Option(min=0, max=1, help="The similarity that a hit needs.")
    ] = DEFAULT_THRESHOLD,
    wrong_hit_rate: Annotated[
        float,
        typer.Option(min=0, max=1, help="Recommend a threshold for this share of wrong hits."),
    ] = 0.01,
    encoding: FileEncoding = DEFAULT_ENCODING,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Judge pairs of questions as the caches would, and recommend a threshold."""
    from tiergate.cache.evaluation import judge
    from tiergate.core.progress import progress
    from tiergate.routing.configured import configured_encoder

    labelled = read_pairs(pairs, encoding)
    encoder = configured_encoder(settings_from(config))
    judged = []
    with progress(f"Judging {len(labelled):,} pairs", len(labelled)) as advance:
        for pair in labelled:
            judged.append(judge(pair, encoder, threshold))
            advance(1)
    report = _report(judged, threshold, wrong_hit_rate)
    typer.echo(json.dumps(report, ensure_ascii=False) if as_json else _in_words(report))


def read_pairs(path: Path, encoding: str = DEFAULT_ENCODING) -> list[Pair]:
    from tiergate.cache.evaluation import Pair
    from tiergate.rows import read_rows, text_in

    pairs = []
    for row in read_rows(path, ["a", "b", "same"], encoding):
        label = text_in(path, row, "same")
        if (same := _LABELS.get(label.lower())) is None:
            cause = f"'same' must be true or false, not {label[:40]!r}"
            raise TiergateError(f"{path}, line {row.line}: {cause}")
        pairs.append(Pair(text_in(path, row, "a"), text_in(path, row, "b"), same))
    return pairs


def _report(judged: list[JudgedPair], threshold: float, wanted_rate: float) -> dict[str, Any]:
    from tiergate.cache.evaluation import count_hits, recommend, share

    counts = count_hits(judged)
    # With no different pair, any threshold would look safe.
    recommended = recommend(judged, wanted_rate) if counts.different else None
    hits_if_recommended = count_hits(judged, recommended).right_hits
    wrong = [v for v in judged if v.refused_by is None and not v.pair.same]
    missed = Counter(v.refused_by for v in judged if v.refused_by and v.pair.same)
    return {
        "threshold": threshold,
        "same_pairs": counts.same,
        "different_pairs": counts.different,
        "false_accept_rate": share(counts.wrong_hits, counts.different),
        "recall": share(counts.right_hits, counts.same),
        "wrong_hit_rate": counts.wrong_hit_rate,
        "wrong_hits": [
            {"a": v.pair.stored, "b": v.pair.asked, "similarity": v.similarity} for v in wrong
        ],
        "misses_by_guard": dict(missed.most_common()),
        "wanted_wrong_hit_rate": wanted_rate,
        "recommended_threshold": recommended,
        "recommended_recall": recommended and share(hits_if_recommended, counts.same),
    }


def _in_words(report: dict[str, Any]) -> str:
    lines = [
        f"At threshold {report['threshold']}:",
        f"  same pairs accepted       {_of(report['recall'], report['same_pairs'])}",
        "  different pairs accepted  "
        + _of(report["false_accept_rate"], report["different_pairs"]),
    ]
    if missed := report["misses_by_guard"]:
        lines.append(
            "  same pairs refused by     " + ", ".join(f"{c} {n}" for c, n in missed.items())
        )
    if wrong := report["wrong_hits"]:
        lines += ["", "Wrong hits:"]
        for hit in wrong[:_WRONG_HITS_SHOWN]:
            lines += [f"  {hit['similarity']:.3f}  {hit['a']!r}", f"         {hit['b']!r}"]
        if len(wrong) > _WRONG_HITS_SHOWN:
            lines.append(f"  and {len(wrong) - _WRONG_HITS_SHOWN} more, which --json lists")
    return "\n".join([*lines, "", _advice(report)])


def _advice(report: dict[str, Any]) -> str:
    wanted = f"at most {100 * report['wanted_wrong_hit_rate']:g}% of the hits wrong"
    if not (report["same_pairs"] and report["different_pairs"]):
        return "To get a recommended threshold, give both same and different pairs."
    if report["recommended_threshold"] is None:
        return f"No threshold has {wanted} on these pairs."
    return (
        f"For {wanted}, use threshold {report['recommended_threshold']}: "
        f"it accepts {report['recommended_recall']:.1%} of the same pairs."
    )


def _of(share: float | None, pairs: int) -> str:
    return "none in the file" if share is None else f"{share:.1%} of {pairs:,}"
