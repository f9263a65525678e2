"""The scripts in benchmarks/ compute the right things, and notice wrong ones."""

import json
import os
import runpy
import subprocess
import sys

import pytest

from tests.support import ROOT

BENCHMARKS = ROOT / "benchmarks"


def run(script, *arguments):
    variables = {**os.environ, "PYTHONPATH": str(ROOT), "ROCARRAY_DEVICE": "cpu"}
    command = [sys.executable, BENCHMARKS / script, *arguments]
    return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)


def test_seawater_gives_unescos_check_values():
    formula = runpy.run_path(BENCHMARKS / "seawater.py")
    assert formula["potential_temperature"](40, 40, 10000, 0) == pytest.approx(36.89073, abs=1e-5)
    steady = (formula["Varying"](value, 0) for value in (35, 35**0.5, 25))
    assert formula["density"](*steady, 10000).value == pytest.approx(1062.53817, abs=1e-5)


@pytest.mark.slow
def test_every_statement_runs_and_agrees_with_numpy():
    result = run("statements.py")
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("geometric mean") == 2


@pytest.mark.slow
def test_npbench_tells_right_from_wrong_and_failed_programs(tmp_path):
    bodies = {"right": "x * 2", "wrong": "x * len(np.__name__)"}
    bodies |= {"missing": "np.absent(x)", "dying": "exit(3)"}
    folder = tmp_path / "npbench/benchmarks"
    folder.mkdir(parents=True)
    (tmp_path / "bench_info").mkdir()
    for name, body in bodies.items():
        info = {
            "relative_path": ".",
            "module_name": name,
            "func_name": "kernel",
            "parameters": {"S": {"n": 8}},
            "input_args": ["x"],
            "array_args": ["x"],
            "init": {"func_name": "make", "input_args": ["n"], "output_args": ["x"]},
            "output_args": [],
        }
        (tmp_path / f"bench_info/{name}.json").write_text(json.dumps({"benchmark": info}))
        (folder / f"{name}.py").write_text("from numpy import ones as make")
        (folder / f"{name}_cupy.py").write_text(f"import cupy as np\ndef kernel(x): return {body}")

    result = run("npbench.py", tmp_path, "--json", tmp_path / "rows.json")
    assert result.returncode == 1, result.stderr
    rows = json.loads((tmp_path / "rows.json").read_text())
    assert [rows[name]["right"] for name in bodies] == [True, False, None, None]
    assert "absent" in rows["missing"]["errors"]["rocarray"]
    assert rows["dying"]["errors"] == {"its process": "ended with 3"}
    assert "1 of 4 run unchanged" in result.stdout
    assert "mean of 1; the worst is right" in result.stdout


@pytest.mark.slow
def test_a_training_step_agrees_with_pytorchs():
    result = run("training.py", "--only", "perceptron", "--no-compile")
    assert result.returncode == 0, result.stderr
    assert "gradients agree" in result.stdout
    assert "rocarray, jit" in result.stdout
