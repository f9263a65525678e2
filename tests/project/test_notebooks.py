"""The notebooks are stored clean, and run from top to bottom."""

import os
import re

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support import ROOT

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def test_the_docs_list_every_notebook():
    listed = re.findall(r"\(\.\./notebooks/(.*?)\)", (ROOT / "docs/notebooks.md").read_text())
    assert listed == [path.name for path in NOTEBOOKS]


@each_notebook
def test_it_has_no_outputs_and_its_links_exist(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    for cell in notebook.cells:
        assert not cell.get("outputs")
        if cell.cell_type == "markdown":
            for target in re.findall(r"\]\(([^)#]+)", cell.source):
                assert (path.parent / target).exists(), target


@pytest.mark.slow
@each_notebook
def test_it_runs_and_plots_without_a_warning(path, tmp_path):
    notebook = nbformat.read(path, 4)
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    environment.pop("MPLBACKEND", None)  # it would keep plots out of the notebook
    NotebookClient(notebook, timeout=600).execute(cwd=str(tmp_path), env=environment)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    warnings = [each.text for each in outputs if each.get("name") == "stderr"]
    assert [text for text in warnings if "font cache" not in text] == []
