"""Editors read the source without running it, and must find there every name that users have."""

import importlib
import subprocess
import sys

import pytest

import rocarray as xp
from tests.support import ROOT, run_python


def public_names():
    for name in dir(xp):
        if not name.startswith("_"):
            yield f"xp.{name}"
            yield from (f"xp.{name}.{each}" for each in getattr(getattr(xp, name), "__all__", ()))
    yield from (f"xp.ones(1).{name}" for name in dir(xp.ROCArray) if not name.startswith("_"))
    yield from (f"xp.add.{name}" for name in vars(xp.add))


def test_the_namespace_lists_its_public_names_and_no_layer():
    assert {"sum", "float32", "bfloat16", "linalg", "memory", "Device"} <= set(dir(xp))
    assert {"functions", "core", "backends", "TYPE_CHECKING"}.isdisjoint(dir(xp))


def test_completion_offers_no_private_name():
    x = xp.empty(1)
    assert {"shape", "sum", "__dlpack__"} <= set(dir(x))
    assert [name for name in (*dir(xp), *dir(x)) if name[0] == "_" and name[-2:] != "__"] == []


PUBLIC_MODULES = [
    *("fft", "fusion", "lib", "lib.stride_tricks", "linalg", "memory", "nn", "random", "special"),
    *("exceptions", "lib.array_utils", "polynomial.polynomial", "polynomial.polyutils", "testing"),
]


@pytest.mark.parametrize("path", PUBLIC_MODULES)
def test_a_module_lists_only_its_public_names(path):
    module = importlib.import_module(f"rocarray.{path}")
    assert dir(module) == sorted(module.__all__)


@pytest.mark.slow
@pytest.mark.parametrize("path", PUBLIC_MODULES)
def test_a_notebook_completes_only_public_names(path):
    import jedi

    module = importlib.import_module(f"rocarray.{path}")
    offered = {each.name for each in jedi.Interpreter(f"xp.{path}.", [{"xp": xp}]).complete()}
    assert {name for name in offered if not name.startswith("_")} == set(module.__all__)


def test_attention_is_the_function_whatever_is_imported_first():
    code = """
        import rocarray.nn.attention.paged
        import rocarray.nn.attention
        from rocarray.nn import attention
        from rocarray.nn.attention import plan
        print(type(attention).__name__, attention is rocarray.nn.attention)
    """
    done = run_python(code)
    assert done.stdout == "function True\n", done.stderr


@pytest.mark.slow
def test_a_strict_type_checker_finds_every_public_name(tmp_path):
    script = tmp_path / "program.py"
    lines = [f"print({name})" for name in (*public_names(), "xp.no_such_name")]
    script.write_text("\n".join(["import rocarray as xp", *lines]))
    options = ["--config-file=", "--strict", "--follow-imports=silent", "--no-error-summary"]
    command = [sys.executable, "-m", "mypy", *options, f"--cache-dir={tmp_path}", str(script)]
    complaints = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert len(complaints.splitlines()) == 1, complaints
    assert "no_such_name" in complaints
