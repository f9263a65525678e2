"""No public name, signature or command-line flag changes unnoticed."""

import pytest

import rocarray as xp
from rocarray.tools import doctor
from tests.interface import record
from tests.interface.survey import survey


def test_nothing_recorded_is_broken_and_everything_is_recorded():
    recorded, today = record.read(), survey()
    assert record.breaks(recorded, today) == []
    assert today == recorded, f"the changes are compatible; record them with `{record.COMMAND}`"


@pytest.mark.parametrize(
    ("before", "after", "is_break"),
    [
        ("(x, /)", "(y, /)", False),
        ("(x, /)", "(x)", False),
        ("(x)", "(x=1, y=2, *, z=None)", False),
        ("(*, a, b=1)", "(b=1, *, a)", False),
        ("(x)", "(x, *rest, **options)", False),
        ("(x)", "(y)", True),
        ("(x)", "(x, /)", True),
        ("(x)", "(*, x)", True),
        ("(x, y)", "(y, x)", True),
        ("(x, y=1)", "(x)", True),
        ("(x, y=1)", "(x, z=1, y=1)", True),
        ("(x=1)", "(x=2)", True),
        ("(x=None)", "(x)", True),
        ("(x)", "(x, y)", True),
        ("(x)", "(x, *, y)", True),
        ("(*rest)", "(x=1, *rest)", True),
        ("(*rest, x=1)", "(x=1, *rest)", True),
        ("(*rest)", "()", True),
        ("(**options)", "()", True),
        ("attribute", "()", True),
    ],
)
def test_only_a_compatible_change_is_recorded(tmp_path, before, after, is_break):
    file = tmp_path / "public.txt"
    file.touch()
    record.write({"f": before}, file)
    new = {"f": after, "g": "()"}
    assert bool(record.write(new, file)) == is_break
    assert record.read(file) == ({"f": before} if is_break else new)


def test_breaks_of_the_real_interface_are_found(monkeypatch):
    monkeypatch.delattr(xp, "tril")
    monkeypatch.delattr(xp.ROCArray, "__matmul__")
    monkeypatch.delattr(xp.add, "outer")
    monkeypatch.setattr(xp.random.Generator, "random", lambda self, count: None)
    monkeypatch.setattr(doctor, "add_arguments", lambda p: p.add_argument("--to", required=True))
    broken = {line.partition(" was ")[0] for line in record.breaks(record.read(), survey())}
    assert broken == {
        "rocarray.tril is gone",
        "rocarray.ROCArray.__matmul__ is gone",
        "rocarray.add.outer is gone",
        "rocarray.random.Generator.random",
        "python -m rocarray doctor",
        "python -m rocarray doctor --json is gone",
    }
