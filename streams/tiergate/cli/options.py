"""Options that several commands share. Importing this must stay cheap: `--help` loads it."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tiergate.core.errors import TiergateError

if TYPE_CHECKING:
    from tiergate.settings import Settings

Config = Annotated[
    Path | None,
    typer.Option("--config", help="The settings file.", show_default="./tiergate.toml"),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
FileEncoding = Annotated[str, typer.Option(help="The file's encoding, such as gb18030.")]
Unlabelled = Annotated[
    Path | None, typer.Option(help="Customers' messages to learn from too, with no labels.")
]
DEFAULT_ENCODING = "utf-8-sig"


def settings_from(config: Path | None) -> Settings:
    """The settings for a command that needs no broker: the defaults where there is no file."""
    from tiergate.settings import load_settings

    return load_settings(config)


def broker_settings_from(config: Path | None) -> Settings:
    """The settings for a command that needs a broker, which must not be a guess."""
    from tiergate.settings import ENV_PREFIX, SETTINGS_FILE

    settings, prefix = settings_from(config), f"{ENV_PREFIX}KAFKA"
    has_variable = any(name.upper().startswith(prefix) for name in os.environ if os.environ[name])
    if config or Path(SETTINGS_FILE).exists() or has_variable or settings.sandbox:
        return settings
    raise TiergateError(
        f"there are no settings here; run this in the folder of your {SETTINGS_FILE}, "
        f"pass --config, set {prefix}__BOOTSTRAP, or make a folder with `tiergate init DIR`"
    )
