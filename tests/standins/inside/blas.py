"""The stand-in hipBLAS multiplies column-major matrices late, and refuses misuse."""

import ctypes
from ctypes import byref, c_int64, c_void_p

import numpy as np
import pytest

from rocarray.backends.hip.bindings import runtime_version
from rocarray.backends.hip.libraries import open_library
from tests.standins.inside.calls import (
    allocate,
    call,
    destroyed,
    download,
    new_stream,
    on_device,
    peek,
    shifted,
    upload,
)

VERSION_2 = runtime_version() < 7 * 10**7
PLAIN_NAME = "hipblasGemmStridedBatchedEx"
N, T, C = 111, 112, 113
A = np.arange(8, dtype=np.float32).reshape(2, 4)
B = np.arange(12, dtype=np.float32).reshape(4, 3)

library = open_library("hipblas")
library.hipblasStatusToString.restype = ctypes.c_char_p


def status(name, *arguments):
    text = library.hipblasStatusToString(getattr(library, name)(*arguments))
    return text.decode().removeprefix("HIPBLAS_STATUS_")


def new_handle():
    handle = c_void_p()
    assert status("hipblasCreate", byref(handle)) == "SUCCESS"
    return handle


def gemm(function=PLAIN_NAME + "_v2" * VERSION_2, **changes):
    """The status and the output's address for A @ B, with some arguments changed."""
    arguments = {
        "handle": new_handle(),
        "a_operation": N,
        "b_operation": N,
        "m": 2,
        "n": 3,
        "k": 4,
        "alpha": np.ones(2, np.float32).ctypes,
        "a": upload(A.T.copy()),
        "a_type": 0,
        "lda": 2,
        "a_stride": c_int64(8),
        "b": upload(B.T.copy()),
        "b_type": 0,
        "ldb": 4,
        "b_stride": c_int64(12),
        "beta": np.zeros(2, np.float32).ctypes,
        "c": allocate(24),
        "c_type": 0,
        "ldc": 2,
        "c_stride": c_int64(6),
        "count": 1,
        "compute": 2,
        "algorithm": 160,
    }
    assert changes.keys() <= arguments.keys()
    arguments |= changes
    return status(function, *arguments.values()), arguments["c"]


def product(address, dtype=np.float32):
    return download(address, 6, dtype).reshape(3, 2).T


def test_the_product_is_column_major_and_late():
    answer, out = gemm()
    assert (answer, peek(out)) == ("SUCCESS", -1)
    np.testing.assert_array_equal(product(out), A @ B)


def test_transposes_and_factors():
    alpha, beta = (np.array([value], np.float32).ctypes for value in (2, 3))
    ones = upload(np.ones(6, np.float32))
    gemm(a=upload(A), a_operation=T, lda=4, alpha=alpha, beta=beta, c=ones)
    np.testing.assert_array_equal(product(ones), 2 * A @ B + 3)


def test_the_conjugate_transpose():
    a, b = A * np.complex64(1 + 2j), B * np.complex64(3 - 1j)
    types = {"a_type": 4, "b_type": 4, "c_type": 4}
    _, out = gemm(
        a=upload(a),
        a_operation=C,
        lda=4,
        b=upload(b.T.copy()),
        alpha=np.ones(1, np.complex64).ctypes,
        c=allocate(48),
        **types,
    )
    np.testing.assert_array_equal(product(out, np.complex64), a.conj() @ b)


def test_it_runs_on_the_handles_stream():
    handle, stream = new_handle(), new_stream()
    assert status("hipblasSetStream", handle, stream) == "SUCCESS"
    _, out = gemm(handle=handle)
    assert np.isnan(product(out)).all()
    call("hipStreamSynchronize", stream)
    np.testing.assert_array_equal(product(out), A @ B)


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"lda": 1}, "INVALID_VALUE"),
        ({"ldb": 3}, "INVALID_VALUE"),
        ({"ldc": 1}, "INVALID_VALUE"),
        ({"a_operation": T}, "INVALID_VALUE"),
        ({"lda": 1, "n": 0}, "INVALID_VALUE"),
        ({"lda": 3}, "INVALID_VALUE"),  # long enough, but past the allocation
        ({"count": 2}, "INVALID_VALUE"),
        ({"m": -1}, "INVALID_VALUE"),
        ({"alpha": None}, "INVALID_VALUE"),
        ({"a_operation": 0}, "INVALID_ENUM"),  # cuBLAS's values
        ({"algorithm": -1}, "INVALID_ENUM"),
        ({"compute": 68}, "NOT_SUPPORTED"),
        ({"a_type": 151}, "INVALID_ENUM"),
        ({"a_type": 2}, "NOT_SUPPORTED"),
        ({"a_type": 10, "b_type": 10, "c_type": 10, "compute": 9}, "NOT_SUPPORTED"),
    ],
    ids=str,
)
def test_bad_arguments(change, error):
    assert gemm(**change)[0] == error


@pytest.mark.parametrize("name", "abc")
def test_bad_matrices(name):
    for address in (
        allocate(64, device=1),
        destroyed(allocate(64), "hipFree"),
        shifted(allocate(64), 2),
        B.ctypes,
    ):
        assert gemm(**{name: address})[0] == "INVALID_VALUE"


def test_dead_and_foreign_handles():
    handle, stream = new_handle(), new_stream()
    assert status("hipblasSetStream", handle, new_stream(device=1)) == "INVALID_VALUE"
    assert status("hipblasSetStream", handle, stream) == "SUCCESS"
    call("hipStreamDestroy", stream)
    assert gemm(handle=handle)[0] == "INVALID_VALUE"
    assert status("hipblasDestroy", handle) == "SUCCESS"
    assert gemm(handle=handle)[0] == status("hipblasDestroy", handle) == "NOT_INITIALIZED"
    with on_device(1):
        foreign = new_handle()
    assert gemm(handle=foreign)[0] == "INVALID_VALUE"


def test_which_name_takes_todays_enums():
    assert hasattr(library, f"{PLAIN_NAME}_v2") == VERSION_2
    assert gemm(PLAIN_NAME)[0] == ("INVALID_ENUM" if VERSION_2 else "SUCCESS")
