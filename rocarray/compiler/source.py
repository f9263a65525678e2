"""The one generator: any expression tree becomes the `Source` struct that kernel families walk."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias

from rocarray.compiler.indexing import Operand, Space, can_vectorize
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.expr import LOAD, POSITION, SCALAR, Expr, Node, operations
from rocarray.ir.kernel import Param
from rocarray.ir.layout import Strides
from rocarray.ir.target import Target

#: How a pack's elements lie in an operand: adjacent and aligned, all at one address, evenly spaced,
#: or across the ends of its rows.
Access: TypeAlias = Literal["vector", "splat", "strided", "scattered"]

_MAX_NAMED_OPERATIONS = 6


def access_of(target: Target, operand: Operand, inner: int, others: Strides, width: int) -> Access:
    """The best access for packs along an axis of stride `inner`."""
    if inner == 0:
        return "splat"
    if inner == 1 and operand.itemsize and can_vectorize(target, operand, others, width):
        return "vector"
    return "strided"


def stored_type(dtype: DType) -> str:
    """The type that a kernel reads an array's elements as. See `b8` in scalar.h."""
    return "b8" if dtype == dtypes.bool_ else C_TYPES[dtype]


def operand_nodes(expr: Expr) -> list[Node]:
    return [node for node in expr if node.formula in (LOAD, POSITION)]


def operand_names(expr: Expr) -> list[str]:
    return [f"in{place}" for place in range(len(operand_nodes(expr)))]


def result_names(count: int) -> list[str]:
    return [f"out{place or ''}" for place in range(count)]


def kernel_name(expr: Expr, *last: str) -> str:
    """Such as `subtract_square_sum_f32`: the operations, then the first input's type."""
    names = list(dict.fromkeys([*operations(expr)[:_MAX_NAMED_OPERATIONS], *last]))
    inputs = [node for node in expr if node.formula == LOAD]
    plain = "copy" if inputs else "fill"
    return "_".join([*(names or [plain]), C_TYPES[(inputs or expr[-1:])[0].dtype]])


def scalar_parts(dtype: DType) -> list[str]:
    """The parameter types that carry one scalar of `dtype`."""
    if dtypes.kind(dtype) == "c":
        return [C_TYPES[dtypes.real_of(dtype)]] * 2
    if dtypes.kind(dtype) == "f" or dtype.itemsize >= 4:
        return [C_TYPES[dtypes.widened(dtype)]]
    return ["i32"]


@dataclasses.dataclass
class SourceBuilder:
    """Collects the members of one `Source` struct.

    Its parameters are the results' addresses, the inputs' addresses, the scalars, and then the
    constants.
    """

    expr: Expr
    index: str
    width: int
    vector_math: frozenset[str]
    #: The nodes that it stores. With none, `compute` gives the last node's pack.
    results: tuple[int, ...] = ()
    constants: list[Param] = dataclasses.field(default_factory=list)
    methods: list[str] = dataclasses.field(default_factory=list)

    def inputs(self) -> list[tuple[str, Node]]:
        return list(zip(operand_names(self.expr), operand_nodes(self.expr), strict=True))

    def outputs(self) -> list[tuple[str, Node]]:
        nodes = [self.expr[place] for place in self.results]
        return list(zip(result_names(len(nodes)), nodes, strict=True))

    def per_call(self) -> list[Param]:
        found = [Param(f"{C_TYPES[node.dtype]}*", name) for name, node in self.outputs()]
        for name, node in self.inputs():
            if node.formula == LOAD:
                found.append(Param(f"const {stored_type(node.dtype)}*", name))
        for place, node in enumerate(self.expr):
            if node.formula == SCALAR:
                parts = enumerate(scalar_parts(node.dtype))
                found += [Param(ctype, f"scalar{place}_{part}") for part, ctype in parts]
        return found

    def need(self, names: Iterable[str]) -> None:
        """Add constants of the index type."""
        self.constants += [Param(self.index, name) for name in names]

    def need_space(self, space: Space) -> None:
        self.constants += space.params(self.index)

    def method(self, signature: str, lines: Sequence[str], template: str = "") -> None:
        head = f"template <{template}> " if template else ""
        body = "".join(f"    {line}\n" for line in lines)
        self.methods.append(f"  {head}RA_DEVICE {signature} const {{\n{body}  }}\n")

    def params(self) -> tuple[Param, ...]:
        return (*self.per_call(), *dict.fromkeys(self.constants))

    def instance(self) -> str:
        """The C++ expression that makes the struct from the kernel's parameters."""
        return f"Source{{{', '.join(param.name for param in self.params())}}}"

    def headers(self) -> tuple[str, ...]:
        found = {node.formula.header for node in self.expr if node.formula.header}
        if any(dtypes.kind(node.dtype) == "c" for node in self.expr):
            found.add("complex.h")
        if any(self._vector_function(node) for node in self.expr):
            found.add("target/host_vector_math.h")
        return tuple(sorted(found))

    def text(self) -> str:
        """The struct's definition, and the declarations that it needs."""
        given = "Outputs" if self.results else _pack(self.expr[-1].dtype)
        self.method(f"{given} compute(const Inputs& in)", self._compute())
        return self.struct()

    def struct(self) -> str:
        """`text`, without the method `compute`."""
        outputs = "".join(f" {_pack(node.dtype)} {name};" for name, node in self.outputs())
        fields = "".join(f"  {param.ctype} {param.name};\n" for param in self.params())
        inputs = "".join(
            f" Pack<{stored_type(node.dtype)}, WIDTH> {name};" for name, node in self.inputs()
        )
        return (
            f"{''.join(dict.fromkeys(map(self._vector_declaration, self.expr)))}"
            f"struct Source {{\n  using Index = {self.index};\n"
            f"  static constexpr int WIDTH = {self.width};\n{fields}"
            f"  struct Inputs {{{inputs} }};\n  struct Outputs {{{outputs} }};\n"
            f"{''.join(self.methods)}}};\n"
        )

    def _compute(self) -> list[str]:
        lines = [line for place in range(len(self.expr)) for line in self.node_lines(place)]
        stored = ", ".join(f"t{place}" for place in self.results)
        return [*lines, f"return {{{stored}}};" if stored else f"return t{len(self.expr) - 1};"]

    def _operand_name(self, place: int) -> str:
        return operand_names(self.expr[: place + 1])[-1]

    def node_lines(self, place: int) -> list[str]:
        """Statements that define the node's pack `t<place>`, from `in` and its arguments' packs."""
        node = self.expr[place]
        ctype = C_TYPES[node.dtype]
        if node.formula in (LOAD, POSITION):
            name = self._operand_name(place)
            if node.formula == LOAD and node.dtype == dtypes.bool_:
                return [f"const auto t{place} = truths(in.{name});"]
            return [f"const auto& t{place} = in.{name};"]
        if node.formula == SCALAR:
            value = f"cast<{ctype}>(scalar{place}_0)"
            if dtypes.kind(node.dtype) == "c":
                value = f"{ctype}{{scalar{place}_0, scalar{place}_1}}"
            return [f"const auto t{place} = splat<WIDTH>({value});"]
        if function := self._vector_function(node):
            packs = ", ".join(f"t{arg}" for arg in node.args)
            return [f"const auto t{place} = host::map_vectors({function}, {packs});"]
        tables = [self._operand_name(arg) for arg in node.args[: node.formula.tables]]
        return _node_loop(place, node, tables)

    def _vector_function(self, node: Node) -> str | None:
        return vector_function(self.vector_math, node.formula.libm, node.dtype, len(node.args))

    def _vector_declaration(self, node: Node) -> str:
        return vector_declaration(self._vector_function(node), node.dtype, len(node.args))


def vector_function(
    known: frozenset[str], name: str | None, dtype: DType, arity: int
) -> str | None:
    """glibc's name for the vector form of a math function, if it is to be used."""
    if name not in known or dtype not in (dtypes.float32, dtypes.float64):
        return None
    return f"RA_VECTOR_{C_TYPES[dtype]}({'v' * arity}, {name})"


def vector_declaration(function: str | None, dtype: DType, arity: int) -> str:
    vector = f"host::Vector_{C_TYPES[dtype]}"
    return f'extern "C" {vector} {function}({", ".join([vector] * arity)});\n' if function else ""


def _pack(dtype: DType) -> str:
    return f"Pack<{C_TYPES[dtype]}, WIDTH>"


def _node_loop(place: int, node: Node, tables: Sequence[str]) -> list[str]:
    """Every node rounds to its own dtype, so a tree gives the bits of its nodes run one by one."""
    fetch = "t{}[e]" if node.formula.raw else "widen(t{}[e])"
    values = [*tables, *map(fetch.format, node.args[len(tables) :])]
    arguments = "".join(f"const auto x{number} = {each}; " for number, each in enumerate(values, 1))
    result = f"t{place}[e] = cast<{C_TYPES[node.dtype]}>({node.formula.code});"
    return [
        f"{_pack(node.dtype)} t{place};",
        f"RA_UNROLL for (int e = 0; e < WIDTH; ++e) {{ {arguments}{result} }}",
    ]


def read_pack(name: str, node: Node, access: Access, offset: str, stride: str, count: str) -> str:
    """The C++ expression for a pack of one input, inside a function with a FULL parameter."""
    if node.formula == POSITION:
        step = "Index(0)" if access == "splat" else stride
        return f"count_from<WIDTH, {C_TYPES[node.dtype]}>(Index({offset}), {step}, {count})"
    if access == "vector":
        return f"load_run<FULL, WIDTH>({name} + ({offset}), {count})"
    if access == "splat":
        return f"splat<WIDTH>({name}[{offset}])"
    return f"load_strided<WIDTH>({name} + ({offset}), {stride}, {count})"


def add_pack_loads(
    builder: SourceBuilder,
    packed: Space,
    other: Space,
    accesses: Sequence[Access],
    elements: Space | None = None,
) -> None:
    """Add `count(pack)` and `load(pack, other, count)`. Packs lie along `packed`'s last axis.

    Scattered inputs are addressed by `elements`, which are finer axes over the packed ones.
    """
    builder.need_space(packed)
    builder.need_space(other)
    builder.need(["row_length"])
    along = f"{packed.letter}{packed.ndim - 1}"
    coordinates = packed.unravel(builder.index, "pack")
    count = f"lesser<Index>(WIDTH, row_length - {along} * WIDTH)" if builder.width > 1 else "1"
    builder.method("int count(Index pack)", [*coordinates, f"return {count};"])

    lines = [*coordinates, *other.unravel(builder.index, "other"), "Inputs in;"]
    for (name, node), access in zip(builder.inputs(), accesses, strict=True):
        if elements and access == "scattered":
            lines += _scattered_load(builder, name, node, packed, other, elements)
            continue
        offset, stride = pack_offset(builder, name, access, packed, other)
        pack = read_pack(name, node, access, offset, stride, "FULL ? WIDTH : count")
        lines.append(f"in.{name} = {pack};")
    signature = "Inputs load(Index pack, Index other, int count)"
    builder.method(signature, [*lines, "return in;"], template="bool FULL")


def _scattered_load(
    builder: SourceBuilder, name: str, node: Node, packed: Space, other: Space, elements: Space
) -> list[str]:
    builder.need_space(elements)
    builder.need([*elements.stride_names(name), *other.stride_names(name)])
    along = f"{packed.letter}{packed.ndim - 1}"
    row_start = f"{along}_above * row_length + " if packed.ndim > 1 else ""
    offset = " + ".join([*other.terms(name), *elements.terms(name)])
    return [
        "RA_UNROLL for (int e = 0; e < WIDTH; ++e) {",
        f"  const Index item = {row_start}{along} * WIDTH + (FULL ? e : lesser(e, count - 1));",
        *(f"  {line}" for line in elements.unravel(builder.index, "item")),
        f"  in.{name}[e] = {offset if node.formula == POSITION else f'{name}[{offset}]'};",
        "}",
    ]


def pack_offset(
    builder: SourceBuilder, name: str, access: Access, packed: Space, other: Space
) -> tuple[str, str]:
    """C++ for the offset of a pack's first element in one operand, and for its stride."""
    *outer, inner = packed.stride_names(name)
    builder.need([*outer, *other.stride_names(name), *([inner] if access == "strided" else [])])
    terms = [*other.terms(name), *packed.terms(name)[:-1]]
    along = f"{packed.letter}{packed.ndim - 1} * WIDTH"
    terms += {"vector": [along], "splat": [], "strided": [f"{along} * {inner}"]}[access]
    return " + ".join(terms) or "0", inner
