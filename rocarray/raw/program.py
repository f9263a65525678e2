"""A user's source with its options and includes resolved: all that shapes a binary but the chip."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from rocarray.ir.kernel import CompileOptions

#: The headers that are built in, without their extension, and the files of kernels/include/cuda/
#: that each brings beyond what all source has.
_BUILT_IN = {
    r"cuda|cuda_runtime_api|device_(functions|launch_parameters)|vector_(types|functions)": "",
    r"math_functions|hip/hip_runtime_api|cupy/(cuda|hip)_workaround": "",
    r"(cupy/)?math_constants": "math_constants",
    r"(cuda/std/)?(c?(assert|float|limits|math|stddef|stdint|stdio|stdlib|string))": "std",
    r"(cuda/std/)?(algorithm|type_traits|utility)|cuda_runtime|hip/hip_runtime": "std",
    r"(cuda|hip/hip)_(fp16|bf16)": "half",
    r"cuComplex": "cu_complex",
    r"(cupy|thrust)/complex": "complex",
    r"cooperative_groups(/reduce)?|hip/hip_cooperative_groups": "groups",
    r"cupy/(carray|b?float16)": "half cupy_types arrays carray",
    r"cupy/atomics": "half cupy_types arrays carray cupy_atomics",
    # ElementwiseKernel and ReductionKernel, whose code has CuPy's types with no #include.
    r"rocarray/declared": "half cupy_types complex std arrays carray reduction",
}
_INCLUDE = re.compile(r'\s*#\s*include\s*(?:<([^>]+)>|"([^"]+)")')
_HEADER_MACRO = re.compile(r"\s*#\s*define\s+(\w+)\s+(.*?)\s*$")
_INCLUDE_BY_MACRO = re.compile(r"\s*#\s*include\s+(\w+)\s*$")
_ONCE = re.compile(r"\s*#\s*pragma\s+once\b")
# Numbers are matched too, because 1'000 opens no character literal.
_COMMENT_OR_LITERAL = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?(?:\*/|(?P<unclosed>\Z))"""
    r"""|\b(?:u8|[uUL])?R"(?P<delimiter>[^\s()\\]{0,16})\(.*?(?:\)(?P=delimiter)"|\Z)"""
    r"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+'|\b[0-9](?:[eEpP][+-]|'?[\w.])*""",
    re.DOTALL,
)
_MACRO = re.compile(r"[A-Za-z_]\w*(\([\w\s,.]*\))?", re.ASCII)
_WITH_VALUE = {
    **dict.fromkeys(("-D", "--define-macro"), "define"),
    **dict.fromkeys(("-U", "--undefine-macro"), "undefine"),
    **dict.fromkeys(("-I", "--include-path"), "include"),
    **dict.fromkeys(("-std", "--std"), "standard"),
    **dict.fromkeys(("-fmad", "--fmad"), "contract"),
    **dict.fromkeys(("-arch", "--gpu-architecture", "--offload-arch"), "chip"),
}
_NVIDIA_TUNING = re.compile(
    r"--?(maxrregcount|lineinfo|generate-line-info|ftz|prec-div|prec-sqrt|restrict|dopt|G$"
    r"|device-debug|extra-device-vectorization|Xptxas|ptxas-options|diag-suppress|device-int128)"
)
_NEEDLESS = re.compile(r"-O\d|-w|--?(disable-warnings|expt-.*|default-device|device-as-default.*)")
_MAX_INCLUDED_LINES = 1_000_000


@dataclasses.dataclass(frozen=True)
class Program:
    #: What errors call it.
    label: str
    #: The source without comments, its own headers in place, and its lines numbered as given.
    text: str
    options: CompileOptions
    #: The C++ names of the kernels to launch.
    names: tuple[str, ...]
    #: The built-in headers that it includes.
    headers: frozenset[str]
    #: Whether the cpu must run its threads as fibers; None leaves it to what the text mentions.
    cooperative: bool | None = None

    @functools.cached_property
    def mark(self) -> int:
        """A number that the binary holds before each signature, and that nothing else has."""
        fields = (self.text, self.options, self.names, sorted(self.headers), self.cooperative)
        return int.from_bytes(hashlib.sha256(repr(fields).encode()).digest()[:8])


def files_behind(header: str) -> list[str] | None:
    """The files that a built-in header brings. None if it is not built in."""
    found = (files for names, files in _BUILT_IN.items() if re.fullmatch(names, header))
    return next(([f"cuda/{each}.h" for each in files.split()] for files in found), None)


def program_of(
    label: str,
    code: str,
    options: Sequence[str],
    names: Sequence[str],
    cooperative: bool | None = None,
) -> Program:
    macros, folders, chosen = _read_options(label, options)
    includes = _Includes(label, folders, macros)
    text = "".join(f"{line}\n" for line in (*macros, *includes.lines(code, "code", Path())))
    return Program(label, text, chosen, tuple(names), frozenset(includes.built_in), cooperative)


def _read_options(
    label: str, options: Sequence[str]
) -> tuple[list[str], list[Path], CompileOptions]:
    """The lines that define macros, the folders of headers, and the rest."""
    macros, folders, chosen = ['#line 1 "options"'], [], CompileOptions()
    if odd := [each for each in options if not each.replace("\t", " ").isprintable()]:
        raise ValueError(f"{label}: the option {odd[0]!r} must be one line of printable text")
    rest = iter(options)
    for option in rest:
        short = re.fullmatch(r"(-[DUI])=?\s*(.+)", option) or re.fullmatch(
            r"([\w-]+)(?:[= ]\s*(.*))?", option
        )
        meaning = _WITH_VALUE.get(short[1]) if short else None
        value = (short[2] or next(rest, "")) if short and meaning else ""
        if meaning == "define" and _is_macro(value):
            name, equals, body = value.partition("=")
            macros += [
                f"#undef {name.partition('(')[0]}",
                f"#define {name} {body if equals else 1}",
            ]
        elif meaning == "undefine" and _MACRO.fullmatch(value.strip()):
            macros.append(f"#undef {value}")
        elif meaning == "include" and value:
            folders.append(Path(value))
        elif meaning == "standard" and re.fullmatch(r"c\+\+(03|11|14|17|20)", value):
            chosen = chosen._replace(standard=max(17, int(value[3:])))
        elif meaning == "contract" and value in ("true", "false"):
            chosen = chosen._replace(contract=value == "true")
        elif (meaning == "chip" and value) or _NEEDLESS.fullmatch(option):
            continue
        elif meaning:
            raise ValueError(f"{label}: {value!r} is not a value for the option {option!r}")
        elif option.lstrip("-") == "use_fast_math":
            chosen = chosen._replace(fast_math=True)
        elif _NVIDIA_TUNING.match(option):
            value = f"={next(rest, '')}" if option in ("-Xptxas", "--maxrregcount") else ""
            chosen = chosen._replace(nvidia=(*chosen.nvidia, option + value))
        else:
            chosen = chosen._replace(other=(*chosen.other, option))
    return macros, folders, chosen


def _is_macro(definition: str) -> bool:
    """Whether it has a name, and ends with its line."""
    name, _, body = definition.partition("=")
    unclosed = any(each["unclosed"] is not None for each in _COMMENT_OR_LITERAL.finditer(body))
    return bool(_MACRO.fullmatch(name.strip())) and not unclosed and body.rstrip()[-1:] != "\\"


def literal_places(text: str) -> set[int]:
    """The offsets that lie inside string literals, where no word is code."""
    strings = (each for each in _COMMENT_OR_LITERAL.finditer(text) if each[0].endswith('"'))
    return {at for each in strings for at in range(each.start() + 1, each.end())}


def _without_comments(code: str) -> str:
    def blank(found: re.Match[str]) -> str:
        if found[0][0] != "/" or found["unclosed"] is not None:
            return found[0]
        # Spliced lines keep the numbering, and keep a macro whole across a comment.
        return " " + "\\\n" * found[0].count("\n")

    return _COMMENT_OR_LITERAL.sub(blank, code.removeprefix("\ufeff").replace("\r\n", "\n"))


class _Includes:
    """Puts headers in place here, so that the cache notices when one of them changes."""

    def __init__(self, label: str, folders: list[Path], macros: list[str]) -> None:
        self.built_in: set[str] = set()
        self._label, self._folders = label, folders
        self._open: list[Path] = []
        self._count = 0
        #: Every body that each macro has been given so far.
        self._bodies: dict[str, set[str]] = {}
        for line in macros:
            self._include_in(line)

    def _include_in(self, directive: str) -> re.Match[str] | None:
        """The header that a line names, itself or through a macro that has just one meaning."""
        if macro := _HEADER_MACRO.match(directive):
            self._bodies.setdefault(macro[1], set()).add(macro[2])
        elif named := _INCLUDE_BY_MACRO.match(directive):
            bodies = self._bodies.get(named[1], set())
            directive = f"#include {min(bodies)}" if len(bodies) == 1 else directive
        return _INCLUDE.match(directive)

    def lines(self, code: str, name: str, folder: Path) -> Iterator[str]:
        text = _without_comments(code)
        lines, quoted = text.split("\n"), literal_places(text)
        # A line that begins inside a raw string is no directive, whatever it looks like.
        starts = itertools.accumulate((len(line) + 1 for line in lines), initial=0)
        directives = ["" if at in quoted else line for line, at in zip(lines, starts, strict=False)]
        self._count += len(lines)
        if self._count > _MAX_INCLUDED_LINES:
            raise ValueError(f"{self._label}: with its headers, the code has over a million lines")
        once = any(map(_ONCE.match, directives))
        if once:
            guard = f"RA_ONCE_{hashlib.sha256(code.encode()).hexdigest()[:16]}"
            yield f"#ifndef {guard}\n#define {guard}"
        yield f'#line 1 "{name}"'
        inlined = False
        for number, (line, directive) in enumerate(zip(lines, directives, strict=True), 1):
            if include := self._include_in(directive):
                folders = [folder, *self._folders] if include[2] else self._folders
                included = list(self._header(include[1] or include[2], folders))
                inlined |= len(included) > 1
                yield from included
            else:
                yield "" if _ONCE.match(directive) else line
            # A #line inside a skipped branch has no effect, so each branch's end needs its own.
            ends = re.match(r"\s*#\s*(else|elif|endif)", directive) and not line.endswith("\\")
            if inlined and (include or ends):
                yield f'#line {number + 1} "{name}"'
        if once:
            yield "#endif"

    def _header(self, name: str, folders: list[Path]) -> Iterator[str]:
        stem = re.sub(r"\.(h|hpp|cuh)$", "", name)
        path = next((each / name for each in folders if (each / name).is_file()), None)
        # A toolkit's own copy, which -I may reach, would need NVIDIA's compiler.
        is_own = path is not None and path.with_name("cuda_runtime.h").is_file() is False
        if files_behind(stem) is not None and not is_own:
            self.built_in.add(stem)
            yield ""
        elif path is None:
            message = f"{name} is neither built in nor in a folder that the option -I names"
            yield f'#error "{message.replace(chr(92), "/")}"'
        elif path.resolve() in self._open:
            yield ""
        else:
            self._open.append(path.resolve())
            text = path.read_text("utf-8", errors="replace")
            yield from self.lines(text, re.sub(r'[\\"]', "/", name), path.parent)
            self._open.pop()
