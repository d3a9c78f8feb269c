"""Runs a notebook from top to bottom in a real kernel."""

import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from traitlets.config import Config

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
# The sandbox's own scenes take 16 s.
SHORT_SCENES = "session.play([(0.3, 0.02), (1, 1.0)])"


def run_notebook(name, folder, env, choices=""):
    """All the text that it shows, and how many pictures. `choices` follows its cell of options."""
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    for cell in notebook.cells:
        assert not cell.get("outputs"), "notebooks are committed without outputs"
        cell.source = cell.source.replace("session.play()", SHORT_SCENES)
        cell.source += f"\n{choices}" if cell.source.startswith("CONFIG =") else ""
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as sockets:
        config = Config(KernelManager={"transport": "ipc", "ip": f"{sockets}/kernel"})
        NotebookClient(notebook, config=config, timeout=170).execute(cwd=folder, env=env)
    shown = [each.get("data", {}) for cell in notebook.cells for each in cell.get("outputs", [])]
    text = "\n".join(each.get("text/plain", "") for each in shown)
    return text, sum("image/png" in each for each in shown)
