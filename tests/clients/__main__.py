"""Run the Array API tests that SciPy or scikit-learn ships, on the default device.

    python -m tests.clients sklearn
    python -m tests.clients scipy.fft,scipy.special -x

The first argument lists packages or test modules. The others go to pytest.
"""

import importlib.util
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
#: What a test module holds if some of its tests take an array library.
SIGNS = {
    "scipy": re.compile(r"def test\w*\([^)]*\bxp\b"),
    "sklearn": re.compile(r"yield_namespace|yield_mixed_namespace|parametrize_with_checks\(\n"),
}


def modules(name):
    """The test modules at or below a dotted name that have such tests."""
    package = name.partition(".")[0]
    if package not in SIGNS:
        raise SystemExit(f"{name} is not part of {' or '.join(SIGNS)}")
    folder = Path(importlib.util.find_spec(package).origin).parent
    for path in sorted(folder.rglob("test_*.py")):
        dotted = ".".join(path.relative_to(folder.parent).with_suffix("").parts)
        if f"{dotted}.".startswith(f"{name}.") and SIGNS[package].search(path.read_text("utf-8")):
            yield dotted


def main(names, *options):
    chosen = [module for name in names.split(",") for module in modules(name)]
    if not chosen:
        raise SystemExit(f"{names} has no Array API tests")
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": paths, "SCIPY_ARRAY_API": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "tests.clients.plugin", *options, "--pyargs"]
    with tempfile.TemporaryDirectory() as away_from_our_settings:
        return subprocess.call([*command, *chosen], cwd=away_from_our_settings, env=environment)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
