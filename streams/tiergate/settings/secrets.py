"""Keeps keys and passwords out of the settings file: they come only from the environment."""

import re
from pathlib import Path
from typing import Any

from tiergate.core.errors import TiergateError

ENV_PREFIX = "TIERGATE_"
_SECRET_HEADER = re.compile(r"auth|key|token|secret|passw|cookie|signature|credential", re.I)


def _is_secret(parents: tuple[str, ...], name: str, value: object) -> bool:
    if parents == ("serve", "keys"):
        return True
    within = parents[2:] if parents[:1] == ("tenants",) else parents
    if (*within, name) == ("helpdesk", "secret"):
        return True
    # A model's or a tool's own table is two deep, as in `models.large`. A tenant's tool and a
    # further provider are four deep.
    is_nested = parents[:1] == ("tenants",) or parents[:3:2] == ("models", "providers")
    if parents[4 if is_nested else 2 :] == ("headers",) or within == ("helpdesk", "headers"):
        return bool(_SECRET_HEADER.search(name) or re.match(r"(?i)bearer |basic ", str(value)))
    return name in ("api_key", "hash_key", "password") or (name == "proxy" and "@" in str(value))


def refuse_keys(table: dict[str, Any], path: Path, parents: tuple[str, ...] = ()) -> None:
    for name, value in table.items():
        # A tool's parameter may have any name, and is a table.
        if not isinstance(value, dict) and _is_secret(parents, name, value):
            variable = ENV_PREFIX + "__".join((*parents, name.replace("-", "_"))).upper()
            raise TiergateError(f"{path}: keys come only from the environment; set {variable}")
        if isinstance(value, dict):
            refuse_keys(value, path, (*parents, name))
