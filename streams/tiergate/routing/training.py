"""From labelled examples to a classifier. scikit-learn is imported only to fit one."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib.resources import files

from tiergate.core.digest import digest
from tiergate.core.errors import TiergateError
from tiergate.core.folders import cache_folder, writing_to_cache
from tiergate.embedding.encoder import Encoder
from tiergate.policy.pack import OUT_OF_SCOPE
from tiergate.routing.classifier import DEFAULT_MISROUTE_COST, Classifier, Example, load_classifier
from tiergate.routing.storage import FORMAT
from tiergate.text.normalise import normalise

# Raise this number when the same examples would give another model, so that no cached one is used.
RECIPE = 8
# Memory grows with intents times n-grams. More intents than this are likely ids or texts.
MAX_INTENTS = 1000


def train(
    examples: Sequence[Example], encoder: Encoder, misroute_cost: float = DEFAULT_MISROUTE_COST
) -> Classifier:
    """Fit on normalised examples. Their order and their repeats make no difference."""
    examples = distinct(examples)
    intents = len({example.intent for example in examples} - {OUT_OF_SCOPE})
    if not 2 <= intents <= MAX_INTENTS:
        raise TiergateError(
            f"Training needs 2 to {MAX_INTENTS:,} intents, and these examples have {intents:,}."
        )
    if not 0 < misroute_cost < math.inf:
        raise TiergateError(f"The misroute cost must be a positive number, not {misroute_cost}.")
    from tiergate.routing.recipe import fit_model

    version = _version(examples, encoder, misroute_cost)
    model = fit_model(examples, off_topic_texts(), encoder, misroute_cost, version)
    return Classifier(model._replace(examples_version=examples_version(examples)), encoder)


def classifier_for(
    examples: Sequence[Example], encoder: Encoder, misroute_cost: float = DEFAULT_MISROUTE_COST
) -> Classifier:
    """Train once, through the cache folder: later calls and other workers share the result."""
    fit = partial(train, examples, encoder, misroute_cost)
    return fitted_once(examples, encoder, misroute_cost, fit)


def fitted_once(
    examples: Sequence[Example],
    encoder: Encoder,
    misroute_cost: float,
    fit: Callable[[], Classifier],
    variant: str = "",
) -> Classifier:
    """`variant` names whatever else `fit` learns from."""
    version = _version(distinct(examples), encoder, misroute_cost)
    path = cache_folder("classifiers") / f"{version}{variant}.safetensors"
    with suppress(TiergateError):  # A missing or damaged file is fitted again.
        return load_classifier(path, encoder)
    with writing_to_cache(path, "a classifier for these examples"):
        with suppress(TiergateError):  # The last holder of the lock may have fitted it.
            return load_classifier(path, encoder)
        classifier = fit()
        classifier.save(path)
        return classifier


def examples_version(examples: Sequence[Example]) -> str:
    """Names a set of normalised examples, so that a classifier can be told from an edited pack."""
    return digest(ascii([tuple(example) for example in distinct(examples)])).hex()[:16]


def distinct(examples: Sequence[Example]) -> list[Example]:
    return sorted({Example(*example) for example in examples})


def off_topic_texts() -> list[str]:
    """Model-written messages on no business's topic, to stand for what the examples leave out."""
    lines = (files("tiergate.routing") / "off_topic.txt").read_text("utf-8").splitlines()
    return [normalise(line) for line in lines]


def _version(examples: Sequence[Example], encoder: Encoder, misroute_cost: float) -> str:
    rows = ascii([tuple(example) for example in examples])
    content = digest(
        FORMAT, RECIPE, encoder.identity, float(misroute_cost), rows, off_topic_texts()
    )
    return content.hex()[:16]
