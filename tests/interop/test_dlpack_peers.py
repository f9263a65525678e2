"""DLPack with PyTorch, CuPy and JAX, wherever they are installed, on the default device."""

import ctypes
import importlib.util

import pytest

import rocarray as xp
from tests import standins
from tests.support import run_python

SHARE = {
    "torch": """
        theirs = peer.from_dlpack(x.T)
        theirs[0, 1] = 50
        back = xp.from_dlpack(theirs.to(peer.bfloat16) + 1)
    """,
    "cupy": """
        theirs = peer.from_dlpack(x.T)
        theirs[0, 1] = 50
        back = xp.from_dlpack(theirs + 1)
    """,
    "jax": """
        x[1, 0] = 50
        back = xp.from_dlpack(peer.dlpack.from_dlpack(x).T + 1)
        assert not back.flags.writeable
    """,
}


@pytest.mark.parametrize("peer_first", [True, False])
@pytest.mark.parametrize("name", SHARE)
def test_memory_is_shared_whichever_is_imported_first(name, peer_first):
    if not importlib.util.find_spec(name) or (name == "cupy" and xp.Device().kind == "cpu"):
        pytest.skip(f"{name} is not installed, or needs a GPU")
    start = [f"import {name} as peer", "import rocarray as xp; xp.ones(1)"]
    code = f"""
        {"; ".join(start if peer_first else start[::-1])}
        x = xp.reshape(xp.arange(4, dtype=xp.float32), (2, 2)) * 2
        {SHARE[name]}
        print(x.tolist(), xp.astype(back, xp.int32).tolist(), back.device is x.device)
    """
    result = run_python(code, XLA_PYTHON_CLIENT_PREALLOCATE="false")
    assert result.stdout == "[[0.0, 2.0], [50.0, 6.0]] [[1, 51], [3, 7]] True\n", result.stderr


@pytest.mark.slow
def test_what_pytorch_would_refuse_or_abort_on():
    pytest.importorskip("torch")
    code = """
        import torch, rocarray as xp
        x = xp.asarray(torch.tensor([1.5, 2], dtype=torch.bfloat16))
        print(x.dtype, x.tolist())
        torch.from_dlpack(x[::-1])
    """
    result = run_python(code)
    assert (result.returncode, result.stdout) == (1, "bfloat16 [1.5, 2.0]\n"), result.stderr
    assert "PyTorch cannot hold a reversed view" in result.stderr


def test_a_pointer_ends_deferral_and_the_cpu_is_no_gpu():
    with xp.fusion.mode("always"):
        x = xp.ones(3, device="cpu") * 2
        before = x + 1
        ctypes.c_double.from_address(x[1:].data.ptr).value = 7
        after = x + 1
        ctypes.c_double.from_address(x.data_ptr()).value = 9
    assert (before.tolist(), after.tolist(), x.tolist()) == ([3, 3, 3], [3, 8, 3], [9, 7, 2])
    assert not hasattr(x, "__cuda_array_interface__")


@pytest.mark.slow
def test_sharing_as_rocm_memory():
    standins.assert_passes_inside("sharing.py")
