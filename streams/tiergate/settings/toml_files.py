"""Reading the TOML files that people edit, and saying in one line what is wrong with them."""

import difflib
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, cast
from weakref import WeakValueDictionary

import re2
from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints, ValidationError

from tiergate.core.errors import TiergateError

_QUIET = re2.Options()
_QUIET.log_errors = False


class Section(BaseModel):
    """A table of a file. A misspelt name in it is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


def compile_pattern(pattern: str) -> Any:
    """RE2 matches in linear time, so no pattern and no message can stall a worker."""
    try:
        return re2.compile(pattern, _QUIET)
    except re2.error as error:
        raise ValueError(f"not an RE2 pattern: {error.args[0].decode()}") from None


def _checked_pattern(pattern: str) -> str:
    if compile_pattern(pattern).fullmatch(""):
        raise ValueError("this pattern matches an empty message, and so is found in every one")
    return pattern


Pattern = Annotated[str, AfterValidator(_checked_pattern)]


def read_toml(path: Path) -> dict[str, Any]:
    with _naming(path):
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))


# Tenants' packs are often copies of one, and then share the files that they have not changed.
_in_use: WeakValueDictionary[tuple[type, str], Section] = WeakValueDictionary()


def load_section[S: Section](section: type[S], path: Path) -> S:
    with _naming(path):
        text = path.read_text(encoding="utf-8-sig")
        try:
            loaded = _in_use.get((section, text)) or section.model_validate(tomllib.loads(text))
        except ValidationError as error:
            raise TiergateError(f"{path}: {describe(error, section)}") from None
    return cast(S, _in_use.setdefault((section, text), loaded))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TiergateError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise TiergateError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise TiergateError(f"{path}: {error}") from None


def describe(error: ValidationError, root: type[BaseModel]) -> str:
    """The most telling of its faults, without the value, which may be a key."""
    faults = error.errors()
    # A misspelt name also leaves the right one missing: the misspelling is the cause.
    fault = next((each for each in faults if each["type"] == "extra_forbidden"), faults[0])
    where = ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        tables = (schema := root.model_json_schema()).get("$defs", {}).values()
        names = {name for table in (schema, *tables) for name in table.get("properties", ())}
        return f"unknown setting {where}{suggestion(str(fault['loc'][-1]), names)}"
    cause = fault["msg"].removeprefix("Value error, ")
    return f"{where}: {cause}" if where else cause


def suggestion(name: str, known: Iterable[str]) -> str:
    near = difflib.get_close_matches(name.lower(), set(known) - {name}, n=1, cutoff=0.7)
    return f" (did you mean {near[0]}?)" if near else ""


def merged(under: Any, over: Any) -> Any:
    """One table laid over another, at every depth. Any other value replaces what is under it."""
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {name: merged(under.get(name), value) for name, value in over.items()}
