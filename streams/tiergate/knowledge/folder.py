"""Which files of a pack's knowledge folder are pages, and their version. Cheap to import."""

import os
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from tiergate.core.digest import digest
from tiergate.core.errors import TiergateError

MARKDOWN, HTML, TEXT = (".md", ".markdown"), (".html", ".htm"), (".txt",)
TABLES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".ndjson")
MAX_FILES = 50_000
MAX_FILE_MB = 50
MAX_FOLDER_MB = 500

# What pages come with. Any other file may hold answers, and so is not passed over in silence.
_ASSETS = """
    .png .jpg .jpeg .gif .webp .avif .svg .ico .bmp .mp4 .webm .mov .mp3
    .css .js .map .woff .woff2 .ttf .otf .eot .db .ini .bak .tmp .swp .orig
"""
_IS_ASSET = frozenset(_ASSETS.split()).__contains__


class PageFile(NamedTuple):
    name: str  # the path within the folder, with forward slashes
    path: Path
    digest: bytes
    encoding: str = "utf-8-sig"

    def has_changed(self) -> bool:
        return content_digest(self.name, self.path.read_bytes()) != self.digest


class PageChanged(TiergateError):
    """A page was saved while it was being indexed."""


def pages_version(folder: Path) -> str | None:
    """A digest of the pages' names and contents, the same on every machine. None for no pages."""
    return version_of({file.name: file.digest for file in page_files(folder)})


def version_of(digests: Mapping[str, bytes]) -> str | None:
    return digest(sorted(digests.items())).hex() if digests else None


def content_digest(name: str, content: bytes) -> bytes:
    # Git changes the ends of lines when it checks text out on Windows.
    return digest(content if name.lower().endswith(".xlsx") else content.replace(b"\r\n", b"\n"))


def page_files(folder: Path) -> list[PageFile]:
    """The pages in order of name. A link may lead anywhere in the folder's parent, the pack."""
    if not (folder.exists() or folder.is_symlink()):
        return []
    files: list[PageFile] = []
    total = 0
    try:
        for path in _walk(folder, folder.absolute().parent.resolve(), frozenset()):
            total += (size := path.stat().st_size)
            if size > MAX_FILE_MB * 2**20:
                raise TiergateError(f"{path} is larger than {MAX_FILE_MB} MB; split it")
            if total > MAX_FOLDER_MB * 2**20 or len(files) == MAX_FILES:
                limits = f"{MAX_FILES:,} pages or {MAX_FOLDER_MB} MB"
                raise TiergateError(f"{folder} holds more than {limits}")
            name = _portable(path.relative_to(folder))
            files.append(PageFile(name, path, content_digest(name, path.read_bytes())))
    except OSError as error:
        raise TiergateError(f"{error.filename or folder}: {error.strerror or error}") from error
    return sorted(files)


def _portable(path: Path) -> str:
    # macOS stores accents apart from their letters, and an old archive's names may not be UTF-8.
    return unicodedata.normalize("NFC", path.as_posix().encode(errors="replace").decode())


def _walk(folder: Path, pack: Path, above: frozenset[str]) -> Iterator[Path]:
    _refuse_outside(folder, pack)
    if (real := os.path.realpath(folder)) in above:
        raise TiergateError(f"{folder} is a link to a folder that holds it")
    for path in sorted(folder.iterdir()):
        suffix = path.suffix.lower()
        if path.name.startswith((".", "~", "_")) or path.name.endswith("~") or _IS_ASSET(suffix):
            continue
        if path.is_dir():
            if not _holds_assets_of_saved_page(path):
                yield from _walk(path, pack, above | {real})
            continue
        _refuse_outside(path, pack)
        if suffix not in MARKDOWN + HTML + TEXT + TABLES:
            raise TiergateError(
                f"{path} is not a kind of file that is read; save it as .md, .html, .txt, .csv, "
                ".xlsx or .json, or start its name with _ to leave it out"
            )
        if not path.is_file():
            raise TiergateError(f"{path} is not a file, or is a link to one that is gone")
        yield path


def _holds_assets_of_saved_page(folder: Path) -> bool:
    page = folder.name.removesuffix("_files")
    return page != folder.name and any(folder.with_name(page + end).exists() for end in HTML)


def _refuse_outside(path: Path, pack: Path) -> None:
    if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(pack):
        raise TiergateError(f"{path} is a link that leads out of the pack; copy the pages in")
