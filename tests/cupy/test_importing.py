"""`python -m rocarray run` and `install()`, beside another package that is called cupy."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

from tests.support import ROOT

CHILDREN = """
    import multiprocessing, subprocess, sys
    import cupy

    def ask(_):
        import cupyx
        return cupy.ndarray.__name__, cupyx.__name__

    if __name__ == "__main__":
        for method in ("spawn", "forkserver"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                print(*pool.map(ask, [0])[0], flush=True)
        subprocess.run([sys.executable, "-c", "import cupy; print(cupy.__version__)"])
"""


@pytest.fixture
def python(tmp_path):
    """Runs Python in a folder whose `script.py` holds `code`."""
    (tmp_path / "site/cupy").mkdir(parents=True)
    (tmp_path / "site/cupy/__init__.py").write_text("__version__ = 'installed'")
    (tmp_path / "site/cupy/cublas.py").touch()
    environment = {**os.environ, "PYTHONPATH": f"{tmp_path / 'site'}{os.pathsep}{ROOT}"}

    def run(code, *words):
        (tmp_path / "script.py").write_text(textwrap.dedent(code))
        return subprocess.run(
            [sys.executable, *words],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=120,
        )

    return run


RUN = ("-m", "rocarray", "run")


@pytest.mark.parametrize(
    ("flags", "program"), [(["-O", "-m"], ["script.py"]), (["-Om"], ["-m", "script"])]
)
def test_a_program_sees_what_python_would_show_it(python, flags, program):
    code = """
        import sys
        print(__name__, sys.argv, sys.path[0], sys.flags.optimize)
        def fail():
            raise KeyError("ours")
        fail()
    """
    words = [*program, "-h", "--version", "-m", "a b", "--", "--v"]
    ours, plain = python(code, *flags, *RUN[1:], *words), python(code, "-O", *words)
    assert "KeyError" in plain.stderr
    assert (ours.returncode, ours.stdout, ours.stderr) == (1, plain.stdout, plain.stderr)


@pytest.mark.parametrize(
    ("code", "status"),
    [("raise SystemExit(7)", 7), ("import os; os.kill(os.getpid(), 15)", -signal.SIGTERM)],
)
def test_the_status_is_the_programs(python, code, status):
    assert python(code, *RUN, "script.py").returncode == status


def test_bad_commands_say_why(python):
    assert "name a script" in python("", *RUN).stderr
    assert "absent.py" in python("", *RUN, "absent.py").stderr
    ignoring = f"import sys, runpy; sys.path.insert(0, {str(ROOT)!r}); runpy.run_module('rocarray')"
    assert "install()" in python("", "-E", "-c", ignoring, "run", "script.py").stderr


def test_every_form_of_import_gives_the_layer_and_opens_no_device(python):
    code = """
        import importlib.util, pickle
        from cupyx.scipy.special import erf
        import cupy, cupy.linalg, cupy.fft.config, cupyx.scipy.fft
        from cupy import *
        from cupy.cuda.stream import Stream
        from cupy.lib.stride_tricks import sliding_window_view
        import rocarray.cupy

        assert cupy is rocarray.cupy and cupy.linalg is rocarray.linalg
        assert (cupy.__name__, cupyx.__name__) == ("cupy", "cupyx")
        assert Stream is cuda.Stream is pickle.loads(pickle.dumps(Stream))
        assert erf is rocarray.special.erf and importlib.util.find_spec("cupy")
        assert not rocarray.runtime.device.all_devices()
        for line in (
            "import cupy.cublas", "from cupyx import jit", "from cupy.cuda.runtime import malloc"
        ):
            try:
                exec(line)
            except ImportError as error:
                print(error)
    """
    result = python(code, *RUN, "script.py")
    assert result.returncode == 0, result.stderr
    for line, way in zip(
        result.stdout.splitlines(), ("matmul", "RawKernel", "data.ptr"), strict=True
    ):
        assert way in line


def test_nothing_shadows_an_installed_cupy_unasked(python):
    code = """
        import rocarray.cupy, cupy
        print(cupy.__version__)
        rocarray.cupy.install()
    """
    result = python(code, "script.py")
    assert result.stdout == "installed\n"
    assert "another cupy is imported already" in result.stderr


@pytest.mark.slow
def test_run_reaches_every_child(python):
    result = python(CHILDREN, *RUN, "script.py")
    assert result.stdout == "ROCArray cupyx\n" * 2 + "14.0.0\n", result.stderr


@pytest.mark.slow
def test_install_reaches_multiprocessings_children_alone(python):
    start = """
    if __name__ == "__main__":
        import rocarray
        rocarray.cupy.install()
        rocarray.cupy.install()
    """
    result = python(start + CHILDREN, "script.py")
    assert result.stdout == "ROCArray cupyx\n" * 2 + "installed\n", result.stderr


def test_importing_what_a_part_of_scipy_lacks_tells_the_way_forward(python):
    code = """
        import pickle
        from cupyx.scipy.signal.windows import hann
        from cupyx.scipy.sparse.linalg import cg
        assert pickle.loads(pickle.dumps(cg)) is cg
        for line in ("sparse.linalg import spsolve", "ndimage import watershed_ift"):
            try:
                exec(f"from cupyx.scipy.{line}")
            except ImportError as error:
                print(error)
    """
    result = python(code, *RUN, "script.py")
    assert result.returncode == 0, result.stderr
    assert "iterate with cg" in result.stdout
    assert "has no watershed_ift; call SciPy's own" in result.stdout
