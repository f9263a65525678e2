"""Users' kernels: declared parameters, options, compiled signatures, and the source's comments."""

import re
import subprocess

import numpy as np

import rocarray as xp
from rocarray.ir import dtypes
from rocarray.raw.program import program_of
from tests.fuzz.mutations import damaged_text

DTYPES = [dtype.name for dtype in dtypes.ALL]
#: NumPy takes these, but a reader of C would expect another type of some.
OTHER_TYPES = ("float", "int", "long", "half", "f4", "a4", "S0", "object", "raw", "1", "_")


def _parameters(text):
    """Each as (is raw, type, name), or None if the text is not a list of parameters."""
    found = []
    for each in text.split(",") if text.strip() else ():
        *raw, kind, name = ["?", "?", *each.split()][min(len(each.split()), 2) :]
        is_type = kind in DTYPES or (len(kind) == 1 and kind.isalpha())
        if not (each.isascii() and raw in ([], ["raw"]) and is_type and name.isidentifier()):
            return None
        found.append((bool(raw), kind, name))
    names = [name for *_, name in found]
    return found if len(set(names)) == len(names) else None


def declared_parameters(rng):
    kinds = [*DTYPES, *"TTTUUU", rng.choice(OTHER_TYPES)]
    text = rng.choice((",", ", ", " ,\n")).join(
        f"{rng.choice(('', '', 'raw '))}{rng.choice(kinds)} {rng.choice('xyzw')}{rng.randrange(5)}"
        for _ in range(rng.randrange(4))
    )
    text = damaged_text(rng, text) if rng.random() < 0.6 else text
    try:
        kernel = xp.ElementwiseKernel(text, "", "", "probe")
    except (ValueError, TypeError) as error:
        message = str(error)
        assert message.startswith("probe: "), text
        assert _parameters(text) is None, text
        return False
    found = [(each.is_raw, str(each.type), each.name) for each in kernel.params]
    assert found == _parameters(text), text
    return True


OPTIONS = (("-DA=1",), ("-D", "B(x)=x+1"), ("--define-macro=C",), ("-UA",), ("-U", "D"))
OPTIONS += (("-I", "."), ("-std=c++17",), ("--fmad", "false"), ("-Xptxas", "-v"), ("-DE=2/*3*/",))


def options(rng):
    """An option gives whole lines of macros, which cannot reach into the code after them."""
    given = [each for group in rng.choices(OPTIONS, k=3) for each in group]
    given = [damaged_text(rng, each) if rng.random() < 0.3 else each for each in given]
    try:
        program = program_of("probe", "int x;", given, [])
    except ValueError as error:
        message = str(error)
        assert message.startswith("probe: "), given
        return False
    _, *macros, marker, code = program.text.encode().decode().removesuffix("\n").split("\n")
    assert (marker, code) == ('#line 1 "code"', "int x;")
    for line in macros:
        assert re.match(r"#(define|undef) \s*[A-Za-z_]", line), given
        assert not line.rstrip().endswith("\\"), given
        assert "/*" not in re.sub(r'"[^"]*"|/\*.*?\*/|//.*', "", line), given
    assert not any("\0" in each for each in (*program.options.other, *program.options.nvidia))
    return True


STRUCTS = """
struct Odd { char a[3]; };
struct Mixed { char a[8]; double b; };
struct alignas(16) Wide { int a[4]; };
enum class Small : short {};
template <class T> __device__ void put(unsigned char*& out, const T& value) {
  for (unsigned i = 0; i < sizeof(T); ++i) *out++ = ((const unsigned char*)&value)[i];
}
"""
SCALARS = {
    "bool": "?",
    "signed char": "i1",
    "unsigned char": "u1",
    "short": "i2",
    "int": "i4",
    "unsigned": "u4",
    "long long": "i8",
    "size_t": "u8",
    "uint16_t": "u2",
    "Small": "i2",
    "__half": "f2",
    "float": "f4",
    "double": "f8",
}
RECORDS = {"Odd": 3, "Mixed": 16, "Wide": 16, "char3": 3, "float2": 8, "float3": 12, "double2": 16}


def _argument(rng, name):
    """A parameter, what the kernel reads of it, an argument, and that value's bytes."""
    kind = rng.choice([*SCALARS, *RECORDS])
    if kind in RECORDS:
        host = np.frombuffer(rng.randbytes(RECORDS[kind]), np.uint8)
        record = host.view([("bytes", "u1", host.size)])[0]
        return f"{rng.choice(('', 'const '))}{kind} {name}", name, record, host.tobytes()
    value = np.array(rng.randrange(100)).astype(SCALARS[kind])[()]
    if rng.random() < 0.3:
        pointer = rng.choice(
            ("{}* {}", "const {}* __restrict__ {}", "{} {}[]", "{} const* const {}")
        )
        return pointer.format(kind, name), f"*{name}", xp.asarray([value]), value.tobytes()
    return f"{kind} {name}", name, rng.choice((value, value.item())), value.tobytes()


def signatures(rng):
    """Twenty kernels, each of which must receive the bytes of its arguments."""
    calls = [[_argument(rng, f"p{n}") for n in range(rng.randrange(12))] for _ in range(20)]
    code = "#include <cuda_fp16.h>" + STRUCTS
    for number, call in enumerate(calls):
        listed = ", ".join([*(each[0] for each in call), "unsigned char* out"])
        body = "".join(f"put(out, {each[1]}); " for each in call)
        code += f"__global__ void k{number}({listed}) {{ {body}}}\n"
    module = xp.RawModule(code=code, name_expressions=[f"k{n}" for n in range(len(calls))])
    for number, call in enumerate(calls):
        expected = b"".join(each[3] for each in call) + b"\0"
        out = xp.asarray(np.zeros(len(expected), np.uint8))
        module.get_function(f"k{number}")(1, 1, (*(each[2] for each in call), out))
        assert out.get().tobytes() == expected, [each[0] for each in call]
    return True


_INSIDE = ("//", "/*", "*/", " a ", "'", '\\"', "\\\\", "*", "#include <x>", "#pragma once")


def _token(rng):
    inside = "".join(rng.choices(_INSIDE, k=rng.randrange(4)))
    raw = "".join(rng.choices([*_INSIDE, '"', "\n", ')"'], k=rng.randrange(5)))
    return rng.choice(
        (
            f'{rng.choice(("", "L", "u8", " FOR"))}"{inside}"',
            f' {rng.choice(("", "u8", "L"))}R"x({raw})x"',
            rng.choice(("", " u8", " L", " case")) + rng.choice(("'\"'", "'\\''", "'/'", "'\\\\'")),
            rng.choice((" 1'000 ", " 0xa'b ", " 1.5'0e+1'0 ", " a / b ", " a ", "\n")),
            f"/*{raw.replace('*/', '* /')} */",
            f"//{inside}{rng.choice(('', chr(92) + chr(10) + 'more'))} .\n",
        )
    )


def comments(rng):
    """What is left without comments must be what the compiler's own preprocessor leaves."""
    code = "".join(_token(rng) for _ in range(60)) + "\n__LINE__\n"
    both = [code, program_of("probe", code, [], []).text]
    command = ["c++", "-std=c++17", "-E", "-P", "-w", "-x", "c++", "-"]
    theirs, ours = (
        subprocess.run(command, input=each.encode(), capture_output=True) for each in both
    )
    assert theirs.returncode == 0, theirs.stderr
    assert ours.stdout.split() == theirs.stdout.split(), code
    return True
