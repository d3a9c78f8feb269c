"""The notebooks that need no deployment. test_real_run.py runs the others."""

import os

import pytest

from tests.analytics.notebooks import run_notebook
from tests.learning.small_shop import write_small_pack


@pytest.mark.timeout(400)
def test_the_live_notebook_starts_a_sandbox_where_nothing_is_configured(tmp_path, encoder):
    text, pictures = run_notebook("1-live-escalation", tmp_path, dict(os.environ))
    assert pictures == 1
    assert "390 requests (simulated)" in text


def test_the_learning_notebook_draws_its_curve_from_a_pack_alone(tmp_path, encoder):
    write_small_pack(tmp_path / "pack", examples=30)
    (tmp_path / "tiergate.toml").write_text('sandbox = true\nmodels.small.model = "small"\n')
    choices = "CONFIG, LESSONS = 'tiergate.toml', 1"
    text, pictures = run_notebook("4-learning", tmp_path, dict(os.environ), choices)
    assert pictures == 1 and "48 messages to learn from" in text and "shape: (2, 8)" in text
    assert not (tmp_path / "learned").exists()
