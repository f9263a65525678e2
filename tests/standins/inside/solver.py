"""The stand-in hipSOLVER factors column-major matrices late, and refuses misuse."""

from ctypes import byref, c_int, c_void_p

import numpy as np
import pytest

from rocarray.backends.hip.bindings import runtime_version
from rocarray.backends.hip.libraries import open_library
from tests.standins.inside.calls import allocate, download, on_device, peek, status, upload

ALLOC_FAILED, INVALID_VALUE, INTERNAL_ERROR, INVALID_ENUM = 2, 3, 6, 10
AS_STORED, LOWER, VECTORS = 111, 122, 202
A = np.array([[4, 2], [2, 10]], np.float32)

library, blas = open_library("hipsolver"), open_library("hipblas")


def new_handle(create=library.hipsolverDnCreate):
    handle = c_void_p()
    assert create(byref(handle)) == 0
    return handle


def lwork():
    size = c_int()
    assert library.hipsolverDnSpotrf_bufferSize(new_handle(), LOWER, 2, None, 2, byref(size)) == 0
    return size.value


def potrf(**changes):
    """The status, and the arguments that were used."""
    arguments = {
        "handle": new_handle(),
        "triangle": LOWER,
        "n": 2,
        "a": upload(A),
        "lda": 2,
        "work": allocate(4 * lwork()),
        "lwork": lwork(),
        "info": allocate(4),
    } | changes
    return library.hipsolverDnSpotrf(*arguments.values()), arguments


def test_the_factor_is_column_major_and_late():
    answer, used = potrf()
    assert (answer, peek(used["info"])) == (0, -1)
    assert download(used["a"], 4, np.float32).tolist() == [2, 1, 2, 3]
    assert peek(used["info"]) == 0


def test_lwork_counts_bytes_before_rocm_7():
    assert lwork() == (68 * 4 if runtime_version() < 7 * 10**7 else 68)


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"triangle": 0}, INVALID_ENUM),  # cuSOLVER's value
        ({"lda": 1}, INVALID_VALUE),
        ({"lda": 3}, INVALID_VALUE),
        ({"n": -1}, INVALID_VALUE),
        ({"a": A.ctypes}, INVALID_VALUE),
        ({"info": byref(c_int())}, INVALID_VALUE),
        ({"work": allocate(16)}, INVALID_VALUE),
        ({"lwork": 1}, ALLOC_FAILED),
    ],
)
def test_bad_arguments(change, error):
    assert potrf(**change)[0] == error


def test_another_devices_handle():
    with on_device(1):
        foreign = new_handle()
    assert potrf(handle=foreign)[0] == INVALID_VALUE


def test_a_handle_that_was_lent_a_workspace_cannot_find_its_own():
    _, used = potrf()
    pivots, b = upload(np.int32([1, 2])), upload(A)
    arguments = (AS_STORED, 2, 2, upload(A), 2, pivots, b, 2, allocate(4))
    assert library.hipsolverDnSgetrs(used["handle"], *arguments) == INTERNAL_ERROR
    assert library.hipsolverDnSgetrs(new_handle(), *arguments) == 0


def test_an_iteration_on_nan_faults():
    work = allocate(4 * lwork())
    arguments = (VECTORS, LOWER, 2, upload(A * np.nan), 2, allocate(8), work, lwork(), allocate(4))
    assert library.hipsolverDnSsyevd(new_handle(), *arguments) == 0
    assert status("hipDeviceSynchronize") == "hipErrorLaunchFailure"


def test_batched_lu_takes_addresses_on_the_device_and_getrs_its_info_on_the_host():
    handle, pivots, info = new_handle(blas.hipblasCreate), allocate(8), allocate(4)
    addresses = np.uint64([upload(A[:, ::-1].copy()).value])
    assert blas.hipblasSgetrfBatched(handle, 2, addresses.ctypes, 2, pivots, info, 1) != 0
    listed = upload(addresses)
    assert blas.hipblasSgetrfBatched(handle, 2, listed, 2, pivots, info, 1) == 0
    assert download(pivots, 2).tolist() == [2, 2]
    arguments = (
        handle,
        AS_STORED,
        2,
        2,
        listed,
        2,
        pivots,
        upload(np.uint64([upload(A).value])),
        2,
    )
    assert blas.hipblasSgetrsBatched(*arguments, info, 1) != 0
    assert blas.hipblasSgetrsBatched(*arguments, byref(c_int()), 1) == 0
