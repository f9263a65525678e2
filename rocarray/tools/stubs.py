"""Writes `ops/elementwise.pyi` from the table: `python -m rocarray.tools.stubs`."""

from __future__ import annotations

from pathlib import Path

from rocarray.ops.table import OPS

PATH = Path(__file__).parents[1] / "ops" / "elementwise.pyi"


def stub_text() -> str:
    lines = [
        "# Generated from table.py by `python -m rocarray.tools.stubs`.",
        "",
        "from rocarray.core.array import ArrayLike, ROCArray",
        "",
    ]
    for name, op in sorted(OPS.items()):
        arguments = "x: ArrayLike" if op.arity == 1 else "x1: ArrayLike, x2: ArrayLike"
        signature = f"def {name}({arguments}, /, out: ROCArray | None = None) -> ROCArray:"
        lines += [signature, f'    """{op.doc}"""', ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PATH.write_text(stub_text())
