"""The classes of large products, and the trial that gives each its route."""

from __future__ import annotations

import functools
from typing import NamedTuple

from rocarray.backends.base import Blas
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import VECTOR_BYTES, Layout, layout_of
from rocarray.ir.target import Target
from rocarray.primitives.matmul import blas, own, tiles
from rocarray.primitives.matmul.stacks import Stacks, stacks_of
from rocarray.primitives.matmul.tiles import Access, Outline
from rocarray.primitives.tuning import routes, trials
from rocarray.runtime.device import Device

#: A product is large from this many multiplications, and its trial is scaled down to that many.
LARGE, _MOST = 1024**3, 8192**3


class Product(NamedTuple):
    dtype: DType
    outline: Outline

    @classmethod
    def of(cls, target: Target, stacks: Stacks) -> Product:
        dtype = stacks.result.dtype
        # Both routes copy an operand of another dtype.
        a, b = (x if x.dtype == dtype else layout_of(dtype, x.shape) for x in stacks[:2])
        return cls(dtype, tiles.outline(target, a, b, stacks.batch))

    @property
    def kind(self) -> str:
        """Its class."""
        count, m, n, k = map(routes.band, self.outline.sizes)
        return f"{self.outline.kernel}, {self.dtype}, up to {count} of {m} x {k} x {n}"

    def model(self) -> Stacks:
        """Dense operands like its own, scaled down if it is huge."""
        count, m, n, k = self.outline.sizes
        most = trials.MAX_BYTES // self.dtype.itemsize
        while count * m * n * k > _MOST or count * (m * k + k * n + m * n) > most:
            longest = max(m, n, k)
            if count > 1:
                count //= 2
            elif longest == m:
                m = routes.halved(m)
            else:
                n, k = (routes.halved(n), k) if longest == n else (n, routes.halved(k))
        a, b = self.outline.a, self.outline.b
        return stacks_of(
            self._operand(count, m, k, a), self._operand(count, k, n, b, by_columns=True)
        )

    def _operand(
        self, count: int, rows: int, columns: int, access: Access, *, by_columns: bool = False
    ) -> Layout:
        is_row_major = access.transposed == by_columns
        lines, pitch = (rows, columns) if is_row_major else (columns, rows)
        if not access.vectors and pitch * self.dtype.itemsize % VECTOR_BYTES == 0:
            pitch += 1
        steps = (pitch, 1) if is_row_major else (1, pitch)
        return layout_of(self.dtype, (count, rows, columns), (lines * pitch, *steps))

    def trial(self, device: Device, library: Blas) -> trials.Trial:
        stacks = self.model()
        plan = blas.prepare(device, library, blas.plan_gemm(stacks.a, stacks.b, stacks.batch))

        def theirs(out: ROCArray, a: ROCArray, b: ROCArray) -> None:
            launch(plan, (a, b), (out,))

        ours = functools.partial(own.fill, stacks)
        ways: dict[str, trials.Way] = {library.name: theirs, routes.OWN: ours}
        return trials.Trial(stacks.result, stacks[:2], ways)


def is_large(stacks: Stacks) -> bool:
    return stacks.result.size * stacks.a.shape[-1] >= LARGE


def takes_own_kernel(device: Device, stacks: Stacks) -> bool:
    """For a product that BLAS would take, if there is one."""
    if routes.setting == routes.OWN:
        return True
    target, dtype = device.target, stacks.result.dtype
    if not (is_large(stacks) and routes.applies(device)):
        return False
    if not tiles.suits_tiles(target, dtype, stacks.a, stacks.b, stacks.batch):
        return False
    product, library = Product.of(target, stacks), device.backend.blas()
    trial = functools.partial(product.trial, device, library) if library else None
    return routes.ranking(device, product.kind, trial)[:1] == (routes.OWN,)
