"""The one table that gives `ROCArray` its methods and operators."""

from __future__ import annotations

from rocarray.core import host_copy, printing, scalars, small, transfer
from rocarray.core.array import ROCArray
from rocarray.core.table import Table
from rocarray.functions import (
    arranging,
    attributes,
    contractions,
    copying,
    creation,
    data_types,
    diagonals,
    dispatch,
    gathering,
    host_arrays,
    indexing,
    instruction_sets,
    masks,
    placing,
    reductions,
    rounding,
    scans,
    searching,
    selection,
    sorting,
    views,
)
from rocarray.functions.matmul import matmul
from rocarray.interop import numpy_protocols
from rocarray.sharing import addresses, dlpack

_TABLE = Table(
    address_of=addresses.address_of,
    all=reductions.all,
    any=reductions.any,
    argmax=reductions.argmax,
    argmin=reductions.argmin,
    argpartition=sorting.argpartition,
    argsort=sorting.argsort,
    around=rounding.around,
    array_function=numpy_protocols.array_function,
    array_html=printing.array_html,
    array_repr=printing.array_repr,
    array_str=printing.array_str,
    array_ufunc=numpy_protocols.array_ufunc,
    assign_flat=placing.assign_flat,
    astype=data_types.astype,
    clip=selection.clip,
    compress=placing.compress,
    conjugated=attributes.conjugated,
    copied=copying.copied,
    cuda_array_interface=addresses.cuda_array_interface,
    cumprod=scans.cumprod,
    cumsum=scans.cumsum,
    diagonal=diagonals.diagonal,
    dlpack_device=dlpack.dlpack_device,
    dot=contractions.dot,
    download=transfer.download,
    empty=creation.empty,
    flags=attributes.flags,
    flattened=arranging.flattened,
    get=host_arrays.get,
    getitem=indexing.getitem,
    host_copy=host_copy.host_copy,
    instruction_sets=instruction_sets.candidates,
    item=transfer.item,
    matrix_transpose=views.matrix_transpose,
    max=reductions.max,
    mean=reductions.mean,
    min=reductions.min,
    nonzero=masks.nonzero,
    part=attributes.part,
    partition=sorting.partition,
    pickled=creation.pickled,
    prod=reductions.prod,
    put=placing.put,
    ravel=arranging.ravel,
    reinterpreted=attributes.reinterpreted,
    repeat=gathering.repeat,
    require_own_bytes=attributes.require_own_bytes,
    reshape=views.reshape,
    reversed_axes=views.reversed_axes,
    scalar_hash=scalars.scalar_hash,
    searchsorted=searching.searchsorted,
    set=host_arrays.fill_from,
    set_shape=attributes.set_shape,
    setitem=indexing.setitem,
    sort=sorting.sort,
    squeeze=views.squeeze,
    std=reductions.std,
    store_small=small.store,
    sum=reductions.sum,
    swapaxes=arranging.swapaxes,
    take=gathering.take,
    to_device=transfer.to_device,
    to_dlpack=dlpack.to_dlpack,
    trace=diagonals.trace,
    transpose=arranging.transpose,
    var=reductions.var,
)
_ARITHMETIC = {
    "add": dispatch.operators("add"),
    "sub": dispatch.operators("subtract"),
    "mul": dispatch.operators("multiply"),
    "truediv": dispatch.operators("divide"),
    "floordiv": dispatch.operators("floor_divide"),
    "mod": dispatch.operators("remainder"),
    "pow": dispatch.operators("pow"),
    "lshift": dispatch.operators("bitwise_left_shift"),
    "rshift": dispatch.operators("bitwise_right_shift"),
    "xor": dispatch.operators("bitwise_xor"),
    "and": dispatch.operators("bitwise_and"),
    "or": dispatch.operators("bitwise_or"),
    "matmul": dispatch.matmul_operators(matmul),
}
_OPERATORS = {
    **{
        prefix + name: operator
        for name, three in _ARITHMETIC.items()
        for prefix, operator in zip(("", "r", "i"), three, strict=True)
    },
    "eq": dispatch.equality("equal"),
    "ne": dispatch.equality("not_equal"),
    "lt": dispatch.operators("less")[0],
    "le": dispatch.operators("less_equal")[0],
    "gt": dispatch.operators("greater")[0],
    "ge": dispatch.operators("greater_equal")[0],
    "neg": dispatch.prefix("negative"),
    "pos": dispatch.prefix("positive"),
    "abs": dispatch.prefix("abs"),
    "invert": dispatch.prefix("bitwise_invert"),
    "getitem": indexing.getitem,
    "setitem": indexing.setitem,
}


def install() -> None:
    ROCArray._table = _TABLE
    for name, operator in _OPERATORS.items():
        setattr(ROCArray, f"__{name}__", operator)
