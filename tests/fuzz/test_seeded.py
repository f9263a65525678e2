"""A short run of every fuzz target, each in a process whose memory is capped."""

import pytest

from tests.fuzz.__main__ import TARGETS
from tests.support import run_python

QUICK = {"devices": 1000, "parameters": 1000, "options": 1000, "numpy": 1000}
SLOW = {"einsum": 1000, "signatures": 1, "comments": 20, "safetensors": 700, "gguf": 200}


def check(counts):
    runs = [[name, f"--count={count}"] for name, count in counts.items()]
    result = run_python(f"from tests.fuzz.__main__ import main; exit(any(map(main, {runs})))")
    assert result.returncode == 0, result.stdout + result.stderr
    for line, (name, count) in zip(result.stdout.splitlines(), counts.items(), strict=True):
        assert int(line.removeprefix(f"{name}: ").split()[0]) > count / 20, "few inputs are valid"


def test_those_that_compile_nothing():
    assert QUICK.keys() | SLOW.keys() == TARGETS.keys()
    check(QUICK)


@pytest.mark.slow
def test_the_others():
    check(SLOW)
