"""The learned classifier that a worker serves, kept in step with the pack that it was fitted to."""

from pathlib import Path

from tiergate.core.digest import digest
from tiergate.core.errors import TiergateError
from tiergate.embedding.encoder import Encoder
from tiergate.learning.saved_rows import load_rows
from tiergate.policy.learned import CLASSIFIER_FILE, PREVIOUS_FILE
from tiergate.policy.pack import Pack
from tiergate.routing.classifier import Classifier
from tiergate.routing.labelled import as_examples, sensitive_intents
from tiergate.routing.storage import read_model
from tiergate.routing.training import classifier_for, examples_version, fitted_once


def learned_classifier(
    folder: Path, pack: Pack, encoder: Encoder, misroute_cost: float, sandbox: bool
) -> Classifier:
    """The stored one while the examples, the encoder and the cost are those that it was fitted
    with. Otherwise one is fitted to these and to its rows, and `folder` stays as it is."""
    try:
        model = read_model(folder / CLASSIFIER_FILE)
    except TiergateError as error:
        remedy = f"Put {PREVIOUS_FILE} in its place, or delete it to serve the pack's own."
        raise TiergateError(f"The learned classifier cannot be served. {remedy} {error}") from None
    saved, examples = load_rows(folder), as_examples(pack.examples())
    saved.rows = [row for row in saved.rows if row.is_fitted]
    is_simulated = not sandbox and saved.fitted_on_simulated
    has_our_cost = saved.misroute_cost in (None, misroute_cost)
    is_current = (model.examples_version, model.encoder) == (
        examples_version(examples),
        encoder.identity,
    )
    if is_current and has_our_cost and not is_simulated:
        return Classifier(model, encoder)
    if not saved.rows:
        return classifier_for(examples, encoder, misroute_cost)
    from tiergate.learning.refit import fit_with_traffic

    saved.note_pack(pack.intents, sandbox)
    traffic, labels = saved.traffic(), saved.labels()
    sensitive = sorted(sensitive_intents({name: its.tier for name, its in pack.intents.items()}))
    return fitted_once(
        examples,
        encoder,
        misroute_cost,
        lambda: fit_with_traffic(examples, traffic, labels, encoder, misroute_cost, sensitive),
        variant=f"-{digest(traffic, labels, sensitive).hex()}",
    )
