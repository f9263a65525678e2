"""The syntax tree of a Python function."""

from __future__ import annotations

import ast
import dis
import functools
import linecache
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType

from rocarray.lib.vectorizing.body import Untranslatable


def statements_of(function: FunctionType) -> list[ast.stmt]:
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    if code.co_filename == "<string>" and "-c" in sys.orig_argv[:-1]:
        text = sys.orig_argv[sys.orig_argv.index("-c") + 1]
    if (node := _definition(code, text)) is None:
        raise Untranslatable(
            f"the source of {function.__name__} is not at hand, or has changed since it was run; "
            "define it in a file or a notebook"
        )
    if isinstance(node, ast.Lambda):
        return [ast.copy_location(ast.Return(node.body), node)]
    return node.body


@functools.lru_cache(maxsize=256)
def _definition(code: CodeType, text: str) -> ast.FunctionDef | ast.Lambda | None:
    tree = ast.parse(text)
    compiled = compile(tree, code.co_filename, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if _outline(code) not in map(_outline, _nested(compiled)):
        return None
    lambdas = []
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            if (
                min([node.lineno, *(each.lineno for each in node.decorator_list)])
                == code.co_firstlineno
            ):
                return node
        elif isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            lambdas.append(node)
    # Of several on a line, the innermost whose body holds the most of the instructions.
    return max(reversed(lambdas), key=lambda each: _held(code, each.body), default=None)


def _nested(code: CodeType) -> Iterator[CodeType]:
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield each
            yield from _nested(each)


def _outline(code: CodeType) -> tuple[object, ...]:
    """What an edit would change. A notebook's bytecode differs from a file's in other ways."""
    kinds = ("BINARY_OP", "COMPARE_OP")
    operators = [each.argrepr for each in dis.get_instructions(code) if each.opname in kinds]
    numbers = [each for each in code.co_consts if isinstance(each, (int, float, complex))]
    return code.co_name, code.co_firstlineno, code.co_names, code.co_varnames, numbers, operators


def _held(code: CodeType, node: ast.expr) -> int:
    start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    spans = [each for each in code.co_positions() if None not in each]
    return sum(start <= (line, left) and (last, right) <= end for line, last, left, right in spans)
