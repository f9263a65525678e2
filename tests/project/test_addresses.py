"""Only a few modules turn buffers into addresses. Any other would pass by the hazards."""

import ast
import re

import pytest

from tests.support import ROOT

PACKAGE = ROOT / "rocarray"
READERS = ("core/addresses.py", "core/tape.py", "runtime/", "sharing/")
#: One is handed to a stand-in for the same buffer. The other is the place of a card on its bus.
EXCEPTIONS = {
    "transforms/recording.py": ["real.address"],
    "tools/doctor/text.py": ["card.address"],
}


def reads_in(source):
    """The expressions that read `.address`. Asking `not node.address` gives away no address."""
    nodes = list(ast.walk(ast.parse(source)))
    asked = {n.operand for n in nodes if isinstance(n, ast.UnaryOp) and isinstance(n.op, ast.Not)}
    return [ast.unparse(node) for node in nodes if node not in asked and is_read(node)]


def is_read(node):
    if isinstance(node, ast.Attribute):
        return node.attr == "address" and isinstance(node.ctx, ast.Load)
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("getattr", "attrgetter")):
        return any(isinstance(x, ast.Constant) and x.value == "address" for x in node.args)
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return is_text and bool(re.search(r"\.address\b", node.value))  # for `eval`


def reads_outside(package):
    found = {}
    for path in package.rglob("*.py"):
        name, source = path.relative_to(package).as_posix(), path.read_text()
        if "address" in source and not name.startswith(READERS) and (reads := reads_in(source)):
            found[name] = reads
    return found


def test_no_other_module_reads_an_address():
    assert reads_outside(PACKAGE) == EXCEPTIONS


def test_each_reader_still_reads_one():
    for name in READERS:
        paths = (PACKAGE / name).glob("*.py") if name.endswith("/") else [PACKAGE / name]
        assert any(reads_in(path.read_text()) for path in paths), name


@pytest.mark.parametrize(
    "line",
    [
        "plan(x._memory.address + x._offset)",
        "start = getattr(x._buffer, 'address')",
        "start = operator.attrgetter('_memory.address')",
        "start = eval('lambda a: a[0].address')",
        "name = f'{buffer.address:#x}'",
    ],
)
def test_a_planted_read_is_found(tmp_path, line):
    for name in ("functions/planted.py", "core/addresses.py"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(f"node.address = 0\nis_new = not node.address\n{line}\n")
    found = reads_outside(tmp_path)
    assert list(found) == ["functions/planted.py"]
    assert len(found["functions/planted.py"]) == 1
