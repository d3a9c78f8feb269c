"""Keeps indexes in the cache folder. Workers map the same files, and so share their memory."""

import mmap
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from msgspec import DecodeError, msgpack

from tiergate.core.digest import digest
from tiergate.core.errors import TiergateError
from tiergate.core.folders import cache_folder, filled_once
from tiergate.embedding.encoder import Encoder
from tiergate.knowledge.folder import PageFile
from tiergate.knowledge.index import Contents, Index, build_index, new_graph
from tiergate.knowledge.postings import Postings

# Raise this number whenever pages are read, split or indexed differently.
FORMAT = 7
# A worker may still be opening the index before the newest.
KEPT_A_SOURCE = 2

_ARRAYS = (*Postings._fields, "vectors", "keys")
_DAMAGE = (OSError, ValueError, EOFError, RuntimeError, DecodeError)


def index_of(source: Path, files: Sequence[PageFile], encoder: Encoder) -> Index:
    """The cache's index of the files, built if need be: in memory, if the cache is read-only.

    An index is named by where its pages lay, which finds the one before it, and by what they held.
    """
    cache = cache_folder("knowledge")
    place = digest(FORMAT, encoder.identity, os.fsencode(source.absolute())).hex()
    held = digest(FORMAT, encoder.identity, [(f.name, f.digest, f.encoding) for f in files]).hex()
    for folder in cache.glob(f"*-{held}"):
        with suppress(*_DAMAGE):
            return _load(folder, mapped=True)
        shutil.rmtree(folder, ignore_errors=True)
    older = _newest_first(cache, place)

    def build() -> Index:
        earlier = None
        with suppress(IndexError, *_DAMAGE):
            earlier = _load(older[0], mapped=False)
        return build_index(files, encoder, earlier)

    if not os.access(cache, os.W_OK):
        return build()
    folder = cache / f"{place}-{held}"
    try:
        filled_once(folder, "the help pages' index", lambda draft: _save(build(), draft))
        index = _load(folder, mapped=True)
    except _DAMAGE as error:
        raise TiergateError(f"the help pages' index cannot be kept in {cache}: {error}") from error
    for stale in _newest_first(cache, place)[KEPT_A_SOURCE:]:
        shutil.rmtree(stale, ignore_errors=True)
        Path(f"{stale}.lock").unlink(missing_ok=True)
    return index


def _newest_first(cache: Path, place: str) -> list[Path]:
    made = {}
    for folder in cache.glob(f"{place}-*"):
        with suppress(OSError):  # Another worker has just removed it.
            if not folder.suffix:
                made[folder] = folder.stat().st_mtime_ns
    return sorted(made, key=made.__getitem__, reverse=True)


def _save(index: Index, folder: Path) -> None:
    (folder / "contents.msgpack").write_bytes(msgpack.encode(index.contents))
    arrays = {**index.postings._asdict(), "vectors": index.vectors, "keys": index.keys}
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    index.graph.save(folder / "graph.usearch")


def _load(folder: Path, *, mapped: bool) -> Index:
    """Only a graph that is not `mapped` can be changed."""
    with (folder / "contents.msgpack").open("rb") as file:
        packed = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    contents = msgpack.decode(packed, type=Contents)
    *postings, vectors, keys = (
        np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in _ARRAYS
    )
    graph = new_graph(vectors.shape[1])
    (graph.view if mapped else graph.load)(folder / "graph.usearch")
    return Index(contents, Postings(*postings), vectors, keys, graph)
