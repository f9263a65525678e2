"""What `ROCArray`'s methods call. Those functions are built on it, so it cannot import them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy.typing as npt

from rocarray.compiler.interpreter import Candidates
from rocarray.runtime.device import Device

_A = TypeVar("_A")


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Table(Generic[_A]):
    """rocarray/_methods.py makes the only one. Anything else that goes up a layer is a callback."""

    address_of: Callable[[_A], int]
    all: Callable[..., _A]
    any: Callable[..., _A]
    argmax: Callable[..., _A]
    argmin: Callable[..., _A]
    argpartition: Callable[..., _A]
    argsort: Callable[..., _A]
    around: Callable[..., _A]
    array_function: Callable[..., Any]
    array_html: Callable[[_A], str]
    array_repr: Callable[[_A], str]
    array_str: Callable[[_A], str]
    array_ufunc: Callable[..., Any]
    assign_flat: Callable[[_A, Any, Any], None]
    astype: Callable[..., _A]
    base: Callable[[_A], _A | None]
    byteswap: Callable[[_A, bool], _A]
    choose: Callable[..., _A]
    clip: Callable[..., _A]
    compress: Callable[..., _A]
    conjugated: Callable[[_A], _A]
    construct: Callable[..., _A]
    copied: Callable[..., _A]
    cuda_array_interface: Callable[[_A], dict[str, Any]]
    cumprod: Callable[..., _A]
    cumsum: Callable[..., _A]
    diagonal: Callable[..., _A]
    dlpack_device: Callable[[Device], tuple[int, int]]
    dot: Callable[..., _A]
    download: Callable[[_A], npt.NDArray[Any]]
    flags: Callable[[_A], tuple[bool, bool, bool, bool]]
    flattened: Callable[..., _A]
    get: Callable[..., npt.NDArray[Any]]
    getitem: Callable[[_A, Any], _A]
    host_copy: Callable[[_A, Any, bool | None], npt.NDArray[Any]]
    instruction_sets: Candidates
    item: Callable[[_A], bool | int | float | complex]
    matrix_transpose: Callable[[_A], _A]
    max: Callable[..., _A]
    mean: Callable[..., _A]
    min: Callable[..., _A]
    nonzero: Callable[[_A], tuple[_A, ...]]
    part: Callable[..., _A]
    partition: Callable[..., _A]
    pickled: Callable[[_A], Any]
    prod: Callable[..., _A]
    ptp: Callable[..., _A]
    put: Callable[..., None]
    ravel: Callable[..., _A]
    reinterpreted: Callable[..., _A]
    repeat: Callable[..., _A]
    require_own_bytes: Callable[[str, _A], None]
    reshape: Callable[..., _A]
    reversed_axes: Callable[[_A], _A]
    scalar_hash: Callable[[_A], int]
    searchsorted: Callable[..., _A]
    set: Callable[..., None]
    set_shape: Callable[[_A, Any], None]
    setitem: Callable[[_A, Any, Any], None]
    sort: Callable[..., _A]
    squeeze: Callable[..., _A]
    std: Callable[..., _A]
    store_small: Callable[[_A], None]
    sum: Callable[..., _A]
    swapaxes: Callable[..., _A]
    take: Callable[..., _A]
    to_device: Callable[[_A, Device], _A]
    to_dlpack: Callable[..., object]
    tofile: Callable[..., None]
    trace: Callable[..., _A]
    transpose: Callable[..., _A]
    var: Callable[..., _A]
