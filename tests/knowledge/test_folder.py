import shutil

import pytest

from tiergate.core.errors import TiergateError
from tiergate.knowledge import folder as limits
from tiergate.knowledge.folder import page_files, pages_version


def test_a_folder_without_pages_has_no_version(folder):
    for name in (".DS_Store", "_notes.md", "logo.PNG", "~$faq.xlsx"):
        (folder / name).write_text("x")
    assert pages_version(folder) is None
    assert pages_version(folder / "missing") is None


def test_the_version_follows_names_and_contents_but_not_the_machine(folder, tmp_path):
    (folder / "café.md").write_bytes(b"a\nb")
    (tmp_path / "mac").mkdir()
    (tmp_path / "mac" / "cafe\u0301.md").write_bytes(b"a\r\nb")
    first = pages_version(folder)
    assert pages_version(tmp_path / "mac") == first
    (folder / "café.md").rename(folder / "tea.md")
    renamed = pages_version(folder)
    (folder / "tea.md").write_bytes(b"a\nc")
    assert len({first, renamed, pages_version(folder)}) == 3


@pytest.mark.parametrize("link", ["file", "folder", "the knowledge folder"])
def test_a_link_cannot_bring_in_another_packs_pages(folder, tmp_path, link):
    other = tmp_path / "pack-of-another"
    other.mkdir()
    (other / "secret.md").write_text("x")
    if link == "file":
        (folder / "a.md").symlink_to(other / "secret.md")
    elif link == "folder":
        (folder / "more").symlink_to(other)
    else:
        shutil.rmtree(folder)
        folder.symlink_to(other)
    with pytest.raises(TiergateError, match="leads out of the pack"):
        page_files(folder)


def test_links_within_the_pack_are_followed_as_kubernetes_mounts_them(folder):
    (folder / "..data").mkdir()
    (folder / "..data" / "a.md").write_text("x")
    (folder / "a.md").symlink_to("..data/a.md")
    assert [file.name for file in page_files(folder)] == ["a.md"]
    (folder / "loop").symlink_to(".")
    with pytest.raises(TiergateError, match="loop is a link to a folder that holds it"):
        page_files(folder)


def test_a_link_to_itself_is_named(folder):
    (folder / "a.md").symlink_to("a.md")
    with pytest.raises(TiergateError, match=r"a\.md"):
        page_files(folder)


def test_a_document_that_cannot_be_read_is_not_passed_over(folder):
    (folder / "terms.pdf").write_text("x")
    with pytest.raises(TiergateError, match=r"terms\.pdf is not a kind of file that is read"):
        page_files(folder)


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("MAX_FILE_MB", "a.md is larger"),
        ("MAX_FOLDER_MB", "holds more"),
        ("MAX_FILES", "holds more"),
    ],
)
def test_limits_are_named(folder, monkeypatch, limit, cause):
    monkeypatch.setattr(limits, limit, 0)
    (folder / "a.md").write_text("x")
    with pytest.raises(TiergateError, match=cause):
        page_files(folder)
