"""Checks that a `classifier` file matches the pack: a worker cannot refit such a file, so an edit
to the pack's intents would otherwise be ignored."""

from tiergate.core.digest import digest
from tiergate.core.errors import TiergateError
from tiergate.policy.pack import OUT_OF_SCOPE, Pack
from tiergate.policy.policy import Policy
from tiergate.routing.labelled import as_examples
from tiergate.routing.storage import TrainedModel, read_model
from tiergate.routing.training import examples_version


def compute_example_digests(pack: Pack) -> dict[str, str]:
    """Return a digest of each intent's examples, whatever their order."""
    texts_by_intent: dict[str, set[str]] = {}
    for text, intent in pack.examples():
        texts_by_intent.setdefault(intent, set()).add(text)
    return {intent: digest(sorted(texts)).hex()[:16] for intent, texts in texts_by_intent.items()}


def check_model_matches_pack(model: TrainedModel, policy: Policy) -> None:
    """Raise `TiergateError` if an intent was added, removed or changed since `model` was fitted."""
    pack, digests = policy.pack, compute_example_digests(policy.pack)
    if removed := set(model.intents) - pack.intents.keys():
        raise _build_error(policy, f"knows the intent {min(removed)}, which the pack lacks")
    # Greetings and thanks are recognised before the classifier runs.
    if added := digests.keys() - {*model.intents, *pack.courtesies, OUT_OF_SCOPE}:
        raise _build_error(policy, f"does not know the pack's intent {min(added)}")
    if model.pack_digests is not None and (changed := digests.items() ^ model.pack_digests.items()):
        intent = min(changed)[0]
        table = "[unknown]" if intent == OUT_OF_SCOPE else f"the intent {intent}"
        raise _build_error(policy, f"was trained before the examples of {table} changed")


def check_edit_reaches_classifier(old_policy: Policy, new_policy: Policy) -> None:
    """Raise `TiergateError` if the file was fitted on exactly the examples of `old_policy`, and
    `new_policy` has others. This covers a file from 0.4.0, which has no `pack_digests`."""
    if not new_policy.classifier_file:
        return
    model = read_model(new_policy.classifier_file)
    check_model_matches_pack(model, new_policy)
    old_version, new_version = (
        examples_version(as_examples(policy.pack.examples())) for policy in (old_policy, new_policy)
    )
    if model.examples_version == old_version != new_version:
        raise _build_error(new_policy, "was trained before the pack's examples changed")


def _build_error(policy: Policy, cause: str) -> TiergateError:
    return TiergateError(
        f"{policy.classifier_file} {cause}; train it again on this pack (`tiergate train`, or "
        "`tiergate train FILE --with-pack`), or remove `classifier` from the settings"
    )
