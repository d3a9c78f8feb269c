"""The settings that the docs show must load."""

import re
from pathlib import Path

import pytest

from tiergate.settings import load_settings

DOCS = Path(__file__).parents[2] / "docs"
PRICED = '\n[models.large]\nmodel = "m"\nprice = { input = 1, output = 1 }'


@pytest.mark.parametrize("page", ["providers", "budget", "ladder", "gate"])
def test_each_block_loads(page, tmp_path):
    blocks = re.findall(r"```toml\n(.*?)```", (DOCS / f"{page}.md").read_text("utf-8"), re.DOTALL)
    assert blocks
    for block in blocks:
        (file := tmp_path / "tiergate.toml").write_text(
            block + PRICED * (page == "budget"), "utf-8"
        )
        load_settings(file)
