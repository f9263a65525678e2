"""The notebooks are stored with their outputs, and run from top to bottom."""

import json
import re

import nbformat
import pytest

from tests.notebooks import NOTEBOOKS, executed, outputs
from tests.support import ROOT

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def test_the_docs_list_every_notebook():
    listed = re.findall(r"\(\.\./notebooks/(.*?)\)", (ROOT / "docs/notebooks.md").read_text())
    assert listed == [path.name for path in NOTEBOOKS]


def assert_plots_without_a_warning(notebook):
    assert any("image/png" in output.get("data", {}) for output in outputs(notebook))
    warnings = [each.text for each in outputs(notebook) if each.get("name") == "stderr"]
    assert [text for text in warnings if "font cache" not in text] == []


@each_notebook
def test_it_holds_one_whole_run_and_its_links_exist(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1)), "run `python -m tests.notebooks`"
    assert_plots_without_a_warning(notebook)
    assert not re.search(r"[\s'\"(]/(home|root|tmp|usr|work)/", json.dumps(outputs(notebook)))
    assert path.stat().st_size < 300_000
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            for target in re.findall(r"\]\(([^)#]+)", cell.source):
                assert (path.parent / target).exists(), target


@pytest.mark.slow
@each_notebook
def test_it_runs_and_still_gives_the_kinds_of_output_that_are_stored(path):
    def kinds(notebook):
        return [each.output_type for each in outputs(notebook) if each.get("name") != "stderr"]

    notebook = executed(path)
    assert_plots_without_a_warning(notebook)
    assert kinds(notebook) == kinds(nbformat.read(path, 4)), "run `python -m tests.notebooks`"
