"""Wordings that a model has confirmed to ask one question, and the file that holds them."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec import Struct

from tiergate.core.digest import digest
from tiergate.core.errors import TiergateError
from tiergate.core.folders import write_whole
from tiergate.policy.pack import Intent, Pack

FILE_NAME = "wordings.json"
# Raise this number when a stored group would be read differently.
FORMAT = 1


class Votes(Struct, frozen=True, array_like=True, gc=False):
    """What the checking model has said of one wording. It errs, so one vote settles nothing."""

    yes: int = 0
    no: int = 0

    @property
    def refused(self) -> bool:
        return self.no >= 2

    def confirm(self, margin: int) -> bool:
        return not self.refused and self.yes - self.no >= margin


class Core(Struct, frozen=True, order=True, array_like=True, gc=False):
    """Words that are enough to ask a group's question, as digests and in their order."""

    # A digest of what must not differ: how much is denied, numbers, ids, dates and which one.
    shape: str
    stems: tuple[str, ...]


class Group(Struct, kw_only=True, eq=False):
    """Wordings that one answer serves: the intent's template, or the answer to `lead`."""

    intent: str
    language: str
    # An example of the pack, or a wording that several customers wrote. None for the template.
    lead: str | None
    # A digest of what the checking model was told. The group ends when the pack says otherwise.
    basis: str
    # Confirmed wordings that several customers wrote.
    texts: set[str] = set()
    # Digests of the stems and grammar that the group's confirmed wordings use.
    marks: set[str] = set()
    cores: set[Core] = set()
    # By the digest of the wording, oldest first.
    votes: dict[str, Votes] = {}

    def votes_on(self, wording: str) -> Votes:
        return self.votes.get(id_of(wording), Votes())


class _Header(Struct):
    format: int


class _File(_Header):
    groups: list[Group]


class Confirmed:
    """One tenant's groups, as a worker looks them up."""

    def __init__(self, groups: Iterable[Group] = ()) -> None:
        self._groups: dict[tuple[str, str], list[Group]] = defaultdict(list)
        self._templates: dict[tuple[str, str], str] = {}
        for group in groups:
            if group.texts or group.cores:
                self._groups[group.intent, group.language].append(group)
            if group.lead is None:
                self._templates |= {(text, group.language): group.intent for text in group.texts}

    def groups(self, intent: str, language: str) -> list[Group]:
        return self._groups.get((intent, language), [])

    def template_for(self, question: str, language: str) -> str | None:
        """The intent whose template is confirmed to answer this very wording."""
        return self._templates.get((question, language))


def id_of(*parts: object) -> str:
    return digest(*parts).hex()[:16]


def digest_of_basis(intent: Intent, language: str) -> str:
    """Examples are no part of a group's basis, since adding one changes no answer."""
    answer = intent.answer and intent.answer[language]
    return id_of(
        intent.description, intent.tier, answer, intent.guidance, intent.tools, intent.audience
    )


def read_groups(folder: Path, pack: Pack) -> list[Group]:
    """The groups whose intent is still as it was when they were confirmed."""
    path = folder / FILE_NAME
    try:
        content = path.read_bytes()
        if (found := msgspec.json.decode(content, type=_Header).format) != FORMAT:
            raise TiergateError(
                f"{path} is in format {found}, and this Tiergate reads {FORMAT}: "
                "use the Tiergate that wrote it, or delete it and run `tiergate learn` again"
            )
        groups = msgspec.json.decode(content, type=_File).groups
    except FileNotFoundError:
        return []
    except OSError as error:
        raise TiergateError(f"cannot read {path}: {error.strerror}") from error
    except msgspec.DecodeError as error:
        raise TiergateError(
            f"{path} is damaged ({error}): delete it and run `tiergate learn` again"
        ) from error
    return [
        group
        for group in groups
        if (intent := pack.intents.get(group.intent))
        and digest_of_basis(intent, group.language) == group.basis
    ]


def write_groups(groups: list[Group], folder: Path) -> None:
    path = folder / FILE_NAME
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(path, msgspec.json.encode(_File(FORMAT, groups)))
    except OSError as error:
        raise TiergateError(f"cannot write {path}: {error.strerror}") from error
