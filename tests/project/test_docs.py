"""The examples in the docs run, links lead somewhere, and the pages of reference are current."""

import ast
import doctest
import importlib
import re
import tomllib

import numpy as np
import pytest

import rocarray as xp
from tests import reference
from tests.support import ROOT, run_python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCES = sorted((ROOT / "rocarray").rglob("*.py"))
WITH_EXAMPLES = [path for path in SOURCES if ">>>" in path.read_text()]
REGENERATE = "run `python -m tests.reference`"


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_and_its_links_exist(page):
    text = page.read_text()
    prose = re.sub(r"(?s)```.*?```", "", text)
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not heading or heading in anchors(linked), f"{target}#{heading}"
    if examples := re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        result = run_python("\n".join(examples))
        assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: path.stem)
def test_docstring_examples(path):
    name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    names, runner = vars(importlib.import_module(name)), doctest.DocTestRunner()
    # From the source, since doctest's finder skips a class that pickles under its public path.
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, (ast.Module, ast.ClassDef, ast.FunctionDef)):
            text, line = ast.get_docstring(node) or "", getattr(node, "lineno", 0)
            runner.run(doctest.DocTestParser().get_doctest(text, names, name, str(path), line))
    assert (runner.failures, runner.tries > 0) == (0, True)


def test_the_api_reference_is_current():
    assert set(xp._SUBPACKAGES) <= {"scipy", *(x.partition(".")[0] for x in reference.MODULES)}
    assert reference.SCIPY.read_text() == reference.scipy_page(), REGENERATE
    assert reference.API.read_text() == reference.api_page(), REGENERATE


def test_the_table_of_numpys_names_is_current():
    """Name by name, since the page may come from another release of NumPy than this one."""
    text = reference.NUMPY.read_text()
    listed = {}
    for path, body in re.findall(r"(?s)## `numpy\.?([\w.]*)`[^\n]*(.*?)(?=\n## |\Z)", text):
        for present, names in zip((True, False), body.split("**Not there:**"), strict=False):
            listed |= {(path, name): present for name in re.findall(r"`(\w+)`", names)}
    actual = {key: hasattr(reference.find(xp, key[0]), key[1]) for key in listed}
    for path in reference.COMPARED:
        actual |= {(path, name): True for name, has in reference.numpy_names(path).items() if has}
    assert listed == actual, REGENERATE
    if f"NumPy {np.__version__}." in text:
        assert text == reference.numpy_page(), REGENERATE


def variables_in(source):
    """Names in capitals with a known prefix, and whatever is looked up in an environment."""
    found = set(re.findall(r'"((?:ROCARRAY|ROCM|ROCR|ROCBLAS|HIP|HSA|CUDA)_[A-Z_]*[A-Z])"', source))
    found |= set(re.findall(r'(?:environ\w*(?:\.\w+\(|\[)|getenv\()\s*"(\w+)"', source))
    return found | set(re.findall(r'"(\w+)" (?:not )?in (?:\w+\.)*environ', source))


def test_the_page_of_environment_variables_names_all_that_are_read():
    read = set().union(*(variables_in(path.read_text()) for path in SOURCES))
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/environment.md").read_text()))
    assert {"CXX", "ROCARRAY_FUSE", "ROCR_VISIBLE_DEVICES", "container"} <= read
    assert read - listed == set()
    assert {name for name in listed if name.startswith("ROCARRAY_")} <= read


def test_the_page_on_installing_names_every_extra():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = re.findall(r"(?m)^\| `(\w+)` \|", (ROOT / "docs/installing.md").read_text())
    assert sorted(listed) == sorted(project["optional-dependencies"])


@pytest.mark.slow
@pytest.mark.parametrize("path", ["", *reference.MODULES])
def test_editors_complete_every_public_name(path):
    import jedi

    name = f"rocarray.{path}".rstrip(".")
    script = jedi.Script(f"import {name} as module\nmodule.", project=jedi.Project(ROOT))
    offered = {completion.name for completion in script.complete()}
    assert set(reference.public(importlib.import_module(name))) - offered == set()
