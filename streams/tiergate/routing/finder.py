"""Finds routes, with their passages, for every policy that it has been prepared for."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

from tiergate.core.message import Route
from tiergate.embedding.encoder import Encoder
from tiergate.engine.embed import Pairs
from tiergate.knowledge.library import Library, open_library
from tiergate.policy.policy import Policy
from tiergate.routing.configured import configured_routers
from tiergate.routing.passages import PassageFinder
from tiergate.routing.router import Router, route_all
from tiergate.settings import Settings


class RouteFinder:
    """One thread may prepare new policies while another finds routes."""

    def __init__(self, settings: Settings, encoder: Encoder, policies: Iterable[Policy]) -> None:
        self._settings, self._encoder = settings, encoder
        # A policy that has been replaced keeps its router until the last batch with it has ended.
        self._routers: WeakKeyDictionary[Policy, Router] = WeakKeyDictionary()
        self._libraries: WeakKeyDictionary[Policy, Library] = WeakKeyDictionary()
        self._passages = PassageFinder(self._libraries, self._routers)
        self.prepare(policies)

    def prepare(self, policies: Iterable[Policy]) -> None:
        routers = configured_routers(self._settings, policies, self._encoder)
        # Tenants whose pages are the very same share one index.
        opened = {library.version: library for library in list(self._libraries.values())}
        for policy in routers:
            if (version := policy.pages_version) and policy.pages_folder:
                if version not in opened:
                    opened[version] = open_library(policy.pages_folder, self._encoder)
                self._libraries[policy] = opened[version]
        self._routers.update(routers)

    def __call__(self, longest_encoded: float, asked: Pairs) -> list[Route]:
        return self._passages.add_to(route_all(self._routers, longest_encoded, asked), asked)
