import pytest

from tiergate.knowledge.folder import page_files
from tiergate.knowledge.pages import entries_of


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "pack" / "knowledge"
    path.mkdir(parents=True)
    return path


@pytest.fixture
def cache(encoder, tmp_path, monkeypatch):
    """A cache of the test's own, set once the encoder has been loaded from the usual one."""
    monkeypatch.setenv("TIERGATE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "knowledge"


@pytest.fixture
def read(folder):
    """Writes one file, and returns its passages."""

    def passages(name, content):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        file = next(file for file in page_files(folder) if file.name == name)
        return [entry.passage for entry in entries_of(file)]

    return passages
