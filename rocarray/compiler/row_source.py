"""The program for one row: which sweep computes each node, and what a thread holds in between."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

from rocarray.compiler.indexing import Space
from rocarray.compiler.source import (
    Access,
    SourceBuilder,
    add_pack_loads,
    kernel_name,
    pack_offset,
    result_names,
)
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES
from rocarray.ir.expr import LOAD, POSITION, Expr, Node, operations
from rocarray.ir.kernel import Kernel, Param
from rocarray.ir.layout import VECTOR_BYTES

#: What a thread may keep between sweeps: in registers, and on the plain cpu's stack.
_HELD_BYTES = 512
_SERIAL_HELD_BYTES = 1 << 18
#: Held packs are unrolled. More operations than this compile slowly, and outgrow the code cache.
_MAX_UNROLLED = 1024
_ARITHMETIC = ("add", "subtract", "multiply", "divide", "cast", "copy")
_LONG_FUNCTIONS = ("cos", "pow", "remainder", "sin", "tan")
#: This many steps are always unrolled. Teams of under 32 lanes have no more.
_FEW_STEPS = 4
#: A compiler holds a bool that two sweeps compute, and AMD has scalar registers for only so many.
_MAX_MASKS = 32
#: Arithmetic limits a sweep of this length, and unrolling it would only cost registers.
_LONG_SWEEP = 32
#: A formula of this many nodes needs few registers beside the row.
_FEW_NODES = 16
#: What a thread loads ahead of its use, unless it is going to hold it anyway.
_AHEAD_BYTES = 64
#: The reducers that subtract a row's first element, and those that take an index type.
_SHIFTED = ("Variance", "Deviation")
_FINDS_PLACE = ("ArgMax", "ArgMin")


class Team(NamedTuple):
    """The arguments of `RowTeam` in array/rows.hip."""

    width: int
    threads: int
    lanes: int
    held: int
    sure: int
    ragged: bool


class Variant(NamedTuple):
    """What a kernel's source depends on. Operands are the results, then the inputs."""

    expr: Expr
    results: tuple[int, ...]
    index_type: str
    team: Team
    spaces: tuple[Space, Space, Space]
    accesses: tuple[Access, ...]
    #: For each operand, whether it has one value a row.
    per_row: tuple[bool, ...]
    #: Which results go through shared memory.
    tiled: tuple[int, ...]


class _Sweep(NamedTuple):
    """One walk along the row. All are places of nodes."""

    #: The reductions that it runs.
    folds: list[int]
    #: The nodes that it loads or computes, and those that it takes from earlier sweeps.
    computed: list[int]
    recalled: list[int]
    stores: bool


def _reduces(node: Node) -> bool:
    return node.formula.accumulator is not None


def _length(node: Node) -> int:
    """Roughly how much code a node is, where most operations count as 1."""
    if not node.args:
        return 0
    if dtypes.kind(node.dtype) == "c" and node.formula.name not in _ARITHMETIC:
        return 32
    return 16 if node.formula.header or node.formula.name in _LONG_FUNCTIONS else 1


class _Program:
    """The statements of `Source::transform`."""

    def __init__(self, variant: Variant, builder: SourceBuilder) -> None:
        self.variant, self.builder, self.expr = variant, builder, variant.expr
        self.team = variant.team
        #: The nodes with one value a row, and how many rounds of reductions each node waits for.
        self.per_row: set[int] = set()
        self.rounds: list[int] = []
        inputs = iter(variant.per_row[len(variant.results) :])
        for place, node in enumerate(self.expr):
            is_operand = node.formula in (LOAD, POSITION)
            if next(inputs) if is_operand else _reduces(node) or self.per_row.issuperset(node.args):
                self.per_row.add(place)
            self.rounds.append(max((self.rounds[n] for n in node.args), default=0) + _reduces(node))
        self.wide = [n for n in range(len(variant.results)) if not variant.per_row[n]]
        self.sweeps = self._schedule(holds=self.team.held > 0)
        if self.team.held and not self._fits():
            self.sweeps = self._schedule(holds=False)
            if self.team.held > _FEW_STEPS:
                self.team = self.team._replace(held=0, sure=0)
        self.defined: set[int] = set()

    def _ancestors(self, roots: Iterable[int], stops: Callable[[int], bool]) -> list[int]:
        """In order: the roots and what they are computed from, as far as nodes that `stops`."""
        needed = set(roots)
        for place in reversed(range(len(self.expr))):
            if place in needed and not stops(place):
                needed.update(self.expr[place].args)
        return sorted(needed)

    def _schedule(self, *, holds: bool) -> list[_Sweep]:
        expr, stored = self.expr, [self.variant.results[n] for n in self.wide]
        folds = [
            [n for n, node in enumerate(expr) if _reduces(node) and self.rounds[n] == number + 1]
            for number in range(max(self.rounds))
        ]
        # A result may overwrite an input, so nothing reads another thread's elements while storing.
        if stored and (
            any(self.rounds[n] == len(folds) for n in stored)
            or any(expr[n].formula.code in _SHIFTED for n in folds[-1])
        ):
            folds.append([])
        sweeps: list[_Sweep] = []
        known: set[int] = set()
        for own in folds:
            stores = own is folds[-1]
            roots = [*(expr[n].args[0] for n in own), *(stored if stores else ())]
            needed = self._ancestors(roots, lambda n: n in known or n in self.per_row)
            recalled = [n for n in needed if n in known or n in self.per_row]
            sweeps.append(_Sweep(own, [n for n in needed if n not in recalled], recalled, stores))
            known.update(n for n in sweeps[-1].computed if holds and self._is_worth_holding(n))
        return sweeps

    def _is_worth_holding(self, place: int) -> bool:
        """AMD keeps each bool in scalar registers, which are few. A cpu has loads in its cache."""
        node = self.expr[place]
        is_free = node.formula == POSITION or (self.team.threads == 1 and not node.args)
        return node.dtype != dtypes.bool_ and not is_free

    def _held_after(self, number: int) -> set[int]:
        """The nodes that sweeps up to this one leave for later ones."""
        earlier = {n for sweep in self.sweeps[: number + 1] for n in sweep.computed}
        return earlier & {n for sweep in self.sweeps[number + 1 :] for n in sweep.recalled}

    def _pack_bytes(self, places: Iterable[int]) -> int:
        return self.team.width * sum(max(4, self.expr[n].dtype.itemsize) for n in places)

    def held_bytes(self) -> int:
        """The most that a thread holds at a time."""
        held = map(self._held_after, range(len(self.sweeps)))
        return self.team.held * max(map(self._pack_bytes, held))

    def _fits(self) -> bool:
        team = self.team
        if team.threads == 1:
            held = {n for number in range(len(self.sweeps)) for n in self._held_after(number)}
            return team.held * self._pack_bytes(held) <= _SERIAL_HELD_BYTES
        steps = sum(_length(node) for n, node in enumerate(self.expr) if n not in self.per_row)
        steps += sum(len(sweep.folds) for sweep in self.sweeps)
        computed = [n for sweep in self.sweeps for n in sweep.computed]
        masks = [n for n in computed if self.expr[n].dtype == dtypes.bool_]
        if len(masks) > len(set(masks)) and team.held * team.width > _MAX_MASKS:
            return False
        is_short = team.held <= _FEW_STEPS or team.held * team.width * steps <= _MAX_UNROLLED
        return is_short and 0 < self.held_bytes() <= _HELD_BYTES

    def _ahead(self, number: int) -> int:
        """How many packs the sweep loads before it uses one."""
        loads = [n for n in self.sweeps[number].computed if self.expr[n].formula == LOAD]
        loaded = self.team.width * sum(self.expr[n].dtype.itemsize for n in loads)
        room = _AHEAD_BYTES
        if number == 0:
            room = max(room, self.team.held * self._pack_bytes(self._held_after(0)))
        steps = self.team.held or _FEW_STEPS
        length = sum(_length(self.expr[n]) for n in self.sweeps[number].computed)
        if not self.team.held and length >= _LONG_SWEEP:
            return 1
        return max(
            n for n in range(1, steps + 1) if n == 1 or (steps % n == 0 and n * loaded <= room)
        )

    def lines(self) -> list[str]:
        """Outside the sweeps, packs have one element: the row's first, or its only value."""
        lines = ["constexpr int WIDTH = 1;", "const Inputs in = load<false>(0, team.row, 1);"]
        for number in range(len(self.sweeps)):
            lines += self._sweep(number)
        for number, place in enumerate(self.variant.results):
            if number not in self.wide:
                assert place in self.per_row, "a result with one value a row varies along it"
                store = f"store{number}(team.row, t{place}[0]);"
                lines += [*self._define([place]), f"if (team.has_row() && !team.lane) {store}"]
        return lines

    def _define(self, places: Iterable[int]) -> list[str]:
        """The statements outside the sweeps for those of the nodes that have none yet."""
        needed = self._ancestors(places, self.defined.__contains__)
        new = [n for n in needed if n not in self.defined]
        self.defined.update(new)
        return [line for place in new for line in self.builder.node_lines(place)]

    def _sweep(self, number: int) -> list[str]:
        sweep, expr = self.sweeps[number], self.expr
        uniform = [n for n in sweep.recalled if n in self.per_row]
        kept = sorted(self._held_after(number).intersection(sweep.computed))
        named = {n for earlier in self.sweeps[:number] for n in earlier.recalled}
        before = self._define(uniform)
        before += [f"const auto row{n} = t{n}[0];" for n in uniform if n not in named]
        body = ["constexpr int WIDTH = Team::WIDTH;"]
        for n in sweep.recalled:
            value = f"splat<WIDTH>(row{n})" if n in uniform else f"held{n}[step.slot]"
            body.append(f"const auto t{n} = {value};")
        body += [line for n in sweep.computed for line in self.builder.node_lines(n)]
        for n in kept:
            before.append(f"Pack<{C_TYPES[expr[n].dtype]}, Team::WIDTH> held{n}[Team::HELD];")
            body.append(f"held{n}[step.slot] = t{n};")
        after = []
        for n in sweep.folds:
            value_place, divisor = expr[n].args
            before += self._start(n)
            body.append(f"fold{n}.absorb(t{value_place}, step);")
            after += self._define([divisor])
            after.append(
                f"const auto t{n} = fold{n}.result<{C_TYPES[expr[n].dtype]}>(t{divisor}[0]);"
            )
        self.defined.update(sweep.folds)
        body += [self._store(n) for n in self.wide if sweep.stores]
        # GCC would copy a reference's short packs in halves, and LLVM not inline a long body.
        given = "const Inputs" if self.team.width <= 16 else "const Inputs&"
        head = f"[&]({given} in, auto step) __attribute__((always_inline))"
        call = f"team.sweep<{self._ahead(number)}>(*this, {head} {{"
        tiled = self.variant.tiled if sweep.stores else ()
        names = result_names(len(self.variant.results))
        writes = "".join(f" {self._tile(n)}::write(team, length, slot, {names[n]});" for n in tiled)
        end = f"}}, [&](int slot) {{{writes} }});"
        return [*before, call, *(f"  {line}" for line in body), end, *after]

    def _start(self, place: int) -> list[str]:
        formula, (value, *_) = self.expr[place].formula, self.expr[place].args
        assert formula.accumulator is not None
        types = C_TYPES[formula.accumulator] + (", Index" if formula.code in _FINDS_PLACE else "")
        declared = f"RowFold<{formula.code}<{types}>, Team> fold{place};"
        if formula.code not in _SHIFTED:
            return [declared, f"fold{place}.start();"]
        self.builder.constants.append(Param("f32", "zero"))
        return [*self._define([value]), declared, f"fold{place}.start_at(t{value}[0], zero);"]

    def _tile(self, number: int) -> str:
        return f"RowStage<{C_TYPES[self.expr[self.variant.results[number]].dtype]}, Team, {number}>"

    def _store(self, number: int) -> str:
        value = f"t{self.variant.results[number]}"
        if number in self.variant.tiled:
            return f"{self._tile(number)}::put(team, length, step, {value});"
        return f"if (team.has_row()) store{number}(team.row, step, {value});"


def _add_store(builder: SourceBuilder, variant: Variant, number: int) -> None:
    packed, other, _ = variant.spaces
    name, node = builder.outputs()[number]
    ctype = C_TYPES[node.dtype]
    lines = other.unravel(builder.index, "other")
    if number in variant.tiled:
        builder.need(["length"])
    elif variant.per_row[number]:
        builder.need(other.stride_names(name))
        lines.append(f"{name}[{' + '.join(other.terms(name))}] = value;")
        builder.method(f"void store{number}(Index other, {ctype} value)", lines)
    else:
        access = variant.accesses[number]
        offset, stride = pack_offset(builder, name, access, packed, other)
        lines += packed.unravel(builder.index, "step.pack")
        if access == "vector":
            lines.append(f"store_run<Step::FULL>({name} + ({offset}), step.count, values);")
        else:
            lines.append(f"store_strided({name} + ({offset}), {stride}, step.count, values);")
        signature = (
            f"void store{number}(Index other, Step step, const Pack<{ctype}, WIDTH>& values)"
        )
        builder.method(signature, lines, template="class Step")


@functools.lru_cache(maxsize=1024)
def _resident_blocks(program: _Program) -> int | None:
    """Left alone, NVIDIA's compiler takes a few registers too many for one more block."""
    held, nbytes = program.team.held, program.held_bytes()
    if held == 16 and nbytes <= _HELD_BYTES // 2:
        return 2
    expr, width = program.expr, program.team.width
    has_variance = any(getattr(node.formula, "code", None) in _SHIFTED for node in expr)
    is_light = len(expr) <= _FEW_NODES and (held, width) == (8, 4) and nbytes <= _HELD_BYTES // 4
    return 4 if has_variance and is_light else None


def row_kernel(variant: Variant, vector_math: frozenset[str]) -> Kernel:
    expr, results, index = variant.expr, variant.results, variant.index_type
    builder = SourceBuilder(expr, index, variant.team.width, vector_math, results)
    packed, other, elements = variant.spaces
    accesses = variant.accesses[len(results) :]
    add_pack_loads(builder, packed, other, accesses, elements)
    for number in range(len(results)):
        _add_store(builder, variant, number)
    program = _Program(variant, builder)
    builder.method("void transform(const Team& team)", program.lines())

    team = program.team
    wide = not team.ragged and any(
        access == "vector" and node.dtype.itemsize * team.width >= VECTOR_BYTES
        for access, (_, node) in zip(accesses, builder.inputs(), strict=True)
    )
    alias = f"using Team = RowTeam<{index}, {', '.join(str(each).lower() for each in team)}>;\n"
    return Kernel(
        name=kernel_name(expr),
        family="array/rows.hip",
        params=(*builder.params(), Param(index, "rows"), Param(index, "packs")),
        body=f"transform_rows<Team>({builder.instance()}, rows, packs);",
        threads=team.threads,
        declarations=alias + builder.struct(),
        headers=builder.headers(),
        cooperative=team.lanes > 1 or bool(variant.tiled),
        resident_blocks=_resident_blocks(program),
        operations=tuple(operations(expr)),
        expects=frozenset(["wide_loads"] if wide else []),
    )
