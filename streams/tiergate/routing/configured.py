"""Loads the encoder and the classifiers that the settings name, or that `learn` has left."""

from collections.abc import Iterable

from tiergate.embedding.encoder import DEFAULT_MODEL, Encoder, load_encoder
from tiergate.learning.in_service import learned_classifier
from tiergate.policy.policy import Policy
from tiergate.routing.classifier import DEFAULT_MISROUTE_COST, Classifier, load_classifier
from tiergate.routing.labelled import as_examples
from tiergate.routing.pack_check import check_model_matches_pack
from tiergate.routing.router import Router
from tiergate.routing.training import classifier_for
from tiergate.settings import Settings


def configured_encoder(settings: Settings) -> Encoder:
    embedding = settings.embedding
    model = embedding.model or DEFAULT_MODEL
    return load_encoder(
        str(settings.folder / model) if (settings.folder / model).is_dir() else model,
        embedding.onnx_file and settings.folder / embedding.onnx_file,
        embedding.providers,
        embedding.threads,
    )


def misroute_cost(settings: Settings) -> float:
    return settings.routing.misroute_cost or DEFAULT_MISROUTE_COST


def configured_classifier(settings: Settings, policy: Policy, encoder: Encoder) -> Classifier:
    if policy.classifier_file:
        return load_classifier(policy.classifier_file, encoder)
    cost = misroute_cost(settings)
    if folder := policy.has_learned_classifier and policy.learned_folder:
        return learned_classifier(folder, policy.pack, encoder, cost, settings.sandbox)
    return classifier_for(as_examples(policy.pack.examples()), encoder, cost)


def configured_routers(
    settings: Settings, policies: Iterable[Policy], encoder: Encoder
) -> dict[Policy, Router]:
    """Packs with the same examples, or the same classifier file, share a router. A tenant
    with a learned classifier has its own."""
    shared: dict[object, Router] = {}
    routers = {}
    for policy in policies:
        learned = policy.has_learned_classifier and policy.learned_folder
        source = policy.classifier_file or learned or policy.pack.examples_version
        if source not in shared:
            shared[source] = Router(configured_classifier(settings, policy, encoder))
        routers[policy] = router = shared[source]
        # Learnt at start-up, so that no customer waits for it.
        router.wordings(policy.pack)
        if policy.classifier_file:
            check_model_matches_pack(router.classifier.model, policy)
    return routers
