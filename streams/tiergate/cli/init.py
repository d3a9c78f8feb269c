"""`tiergate init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from tiergate.sandbox.starter import write_starter


def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write a tiergate.toml and a Chinese and English shop pack, set up for the sandbox."""
    settings = write_starter(folder, with_spend_caps=True)
    typer.echo(f"Wrote {settings} and {folder / 'pack'}. Next:\n")
    enter = f"  cd {shlex.quote(str(folder.resolve()))}"
    typer.echo(f"{enter}\n  tiergate run\n\nThen, in another terminal:\n")
    typer.echo(f'{enter}\n  tiergate ask --customer c1 "where is my order?"')
