"""Runs the notebooks. `python -m tests.notebooks` stores them with the cpu device's outputs."""

import os
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from tests.support import ROOT

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def executed(path, **variables):
    notebook = nbformat.read(path, 4)
    metadata = dict(notebook.metadata)
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **variables}
    environment.pop("MPLBACKEND", None)  # it would keep plots out of the notebook
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "matplotlibrc").write_text("figure.dpi: 80")
        client = NotebookClient(notebook, timeout=600, record_timing=False, coalesce_streams=True)
        client.execute(cwd=folder, env=environment)
    notebook.metadata = metadata
    return notebook


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


if __name__ == "__main__":
    for path in NOTEBOOKS:
        nbformat.write(executed(path, ROCARRAY_DEVICE="cpu"), path)
