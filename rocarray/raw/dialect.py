"""From CUDA source to a text that hiprtc, NVRTC or the host's compiler takes.

The headers of kernels/include/cuda/ supply CUDA's types and functions. Macros give those a prefix,
in the headers and in the user's source alike, because each release of hiprtc declares its own
choice of the same names, some with other meanings.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from itertools import product

from rocarray.backends.source import inline
from rocarray.ir.target import Target
from rocarray.raw.program import Program, files_behind, literal_places

PREFIX = "ra_cuda_"
#: What the compiler is made to say where it meets inline assembly for another chip.
ASSEMBLY_ERROR = "RA_FOREIGN_ASSEMBLY"


def _words(*choices: str) -> list[str]:
    """Every name made of one word from each of `choices`, where `-` is no word."""
    return ["".join(words).replace("-", "") for words in product(*map(str.split, choices))]


_NAMES = [
    *_words("- u", "int", "8_t 16_t 32_t 64_t ptr_t"),
    *_words("min max std warpSize __activemask __syncwarp __match_any_sync __match_all_sync"),
    *_words("__shfl __shfl_up __shfl_down __shfl_xor __ballot __any __all __uni", "- _sync"),
    *_words("__reduce_", "add min max and or xor", "_sync"),
    *_words("__", "ldg ldca ldcs ldlu ldcg ldcv stwb stcg stcs stwt"),
    *_words("cooperative_groups half half2 __half __half2 __hip_bfloat16 __hip_bfloat162"),
]
# Only the conversions that cannot be told from HIP's own by their parameters.
_HALF_NAMES = [
    *_words("__", "float double", "2", "half bfloat16", "- _rn _ru _rd _rz"),
    *_words("__", "float2 floats2 float22", "half bfloat16", "2_rn"),
    *_words("__", "- u", "short int ll", "2", "half bfloat16", "_rn _ru _rd _rz"),
    *_words("__half_raw __half2_raw"),
    *_words("__", "- u", "short_as_", "half bfloat16"),
    *_words("make_", "half2 bfloat162"),
]
_NAMES_BEYOND_NVIDIA = [
    *_words("atomic", "Add Sub Min Max And Or Xor Inc Dec Exch CAS", "- _block _system"),
    *_words("__popc __popcll __ffs __ffsll __dp4a"),
]
_VECTOR_NAMES = [
    *_words("- make_", "- u", "char short int long longlong", "1 2 3 4"),
    *_words("- make_", "float double", "1 2 3 4"),
    "dim3",
]

_COOPERATIVE = re.compile(
    r"__(sync|shfl|ballot|any|all\b|uni|activemask|trap)|_sync\b|\bassert\b|cooperative_groups"
)
_KNOWS_HIP = re.compile(r"\b__(HIP|AMDGCN)")
_ASSEMBLY = re.compile(r'\b(?:asm|__asm|__asm__)\b[\s\w\\]*\([\s\\]*R?"(?!"\s*[:)])')
_AMD_INSTRUCTION = re.compile(r"(\s|\(|\\[nt])*(;|(v|s|ds|flat|global|buffer|scratch|image)_)")
_EXTERN_SHARED = re.compile(
    r"\b(?:extern(?P<before>[^;{}\"]*?)\b__shared__|__shared__\s+extern)\b(?P<type>[^;{}\[]*?)"
    r"\b(?P<name>\w+)\s*(?P<axes>\[\s*\](?:\s*\[[^\]]*\])*)(?:\s*__attribute__\s*\(\(.*?\)\))?"
)
_STATIC_SHARED = re.compile(
    r"\bstatic[\w \t]{1,80}\b__shared__\b|\b__shared__[\w \t]{1,80}\bstatic\b"
)
_ALIGNMENT = re.compile(
    r"\b(__align__|alignas|__attribute__)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
)


def is_cooperative(text: str) -> bool:
    """Whether a thread of this code may wait for another, or stop half-way."""
    return bool(_COOPERATIVE.search(text))


def _is_hip_source(program: Program) -> bool:
    """Whether its author knew of 64-wide waves."""
    included = any(header.startswith("hip/") for header in program.headers)
    return included or bool(_KNOWS_HIP.search(program.text))


@functools.cache
def _renamed(target_vendor: str, on_host: bool, hip_source: bool) -> tuple[str, ...]:
    if target_vendor == "nvidia":
        return (*_NAMES, *_HALF_NAMES)
    vectors = _VECTOR_NAMES if on_host or not hip_source else []
    return (*_NAMES, *_HALF_NAMES, *_NAMES_BEYOND_NVIDIA, *vectors)


def kernel_names(program: Program, target: Target, on_host: bool) -> list[str]:
    """The program's names, as the compiler knows them once the macros have done their work."""
    renamed = _renamed(target.vendor, on_host, _is_hip_source(program))
    return [
        re.sub(r"\w+", lambda word: PREFIX * (word[0] in renamed) + word[0], name)
        for name in program.names
    ]


def translation_unit(program: Program, target: Target, on_host: bool) -> str:
    text, hip_source = program.text, _is_hip_source(program)
    optional = [file for header in sorted(program.headers) for file in files_behind(header) or ()]
    cooperative = is_cooperative(text) if program.cooperative is None else program.cooperative
    defines = {
        **target.defines(),
        "RA_HIP_SOURCE": int(hip_source),
        "RA_USES_WARP_SIZE": int("warpSize" in text),
        "RA_COOPERATIVE": int(cooperative),
        "RA_DYNAMIC_SHARED": int(bool(_EXTERN_SHARED.search(text))),
    }
    base = ["cuda/base.h", *(["target/raw_host_math.h"] if on_host else [])]
    base += ["complex_math.h"] if any("complex" in header for header in optional) else []
    atomics = [] if target.vendor == "nvidia" else ["cuda/atomics.h"]
    headers = ["cuda/constants.h", "cuda/language.h", "cuda/warp.h", *atomics, *optional]
    if target.vendor != "nvidia":
        text = _in_code(_ASSEMBLY, functools.partial(_refused, on_host), text)
    if on_host:
        text = _in_code(_EXTERN_SHARED, _dynamic_shared, text)
        text = _in_code(_STATIC_SHARED, _without_static, text)
    return "".join(
        (
            *(f"#define {name} {value}\n" for name, value in defines.items()),
            inline(*(f"include/{header}" for header in base)),
            '#line 1 "names"\n',
            *(
                f"#undef {name}\n#define {name} {PREFIX}{name}\n"
                for name in _renamed(target.vendor, on_host, hip_source)
            ),
            inline(*(f"include/{header}" for header in headers)),
            _identity(target, hip_source),
            # The user's variables are the library's to export, for `get_global`.
            "#pragma GCC visibility push(default)\n" * on_host,
            text,
            '#line 1 "name_expressions"\n',
            *(
                f'extern "C" {{ RA_KEPT auto ra_signature_{number} = ra::cuda::describe('
                f"decltype(&{name})(), {program.mark}ull, {number}); }}\n"
                for number, name in enumerate(program.names)
            ),
        )
    )


def _in_code(pattern: re.Pattern[str], new: Callable[[re.Match[str]], str], text: str) -> str:
    """`pattern.sub`, which leaves string literals as they are."""
    quoted = literal_places(text)
    return pattern.sub(lambda found: found[0] if found.start() in quoted else new(found), text)


def _identity(target: Target, hip_source: bool) -> str:
    """The macros by which source asks where it is.

    Without __CUDA_ARCH__, a kernel that tests it for half precision would compile to nothing.
    """
    if target.vendor == "nvidia":
        return "#define ROCARRAY_PTX 1\n"
    hip = {"__HIP_PLATFORM_AMD__": 1, "__HIPCC__": 1, "__HIP_DEVICE_COMPILE__": 1, "__HIP__": 1}
    cuda = {"__CUDACC__": 1, "__CUDACC_RTC__": 1, "__CUDA_ARCH__": 800}
    macros = {**hip, "__AMDGCN_WAVEFRONT_SIZE": target.wave} if hip_source else cuda
    return "".join(f"#undef {name}\n#define {name} {value}\n" for name, value in macros.items())


def _refused(on_host: bool, found: re.Match[str]) -> str:
    """An error that the preprocessor raises, and so only in code that #if leaves in."""
    if not on_host and _AMD_INSTRUCTION.match(found.string, found.end()):
        return found[0]
    return f'_Pragma("GCC error \\"{ASSEMBLY_ERROR}_{found.start()}_\\"") {found[0]}'


def _without_static(found: re.Match[str]) -> str:
    """On the host, `__shared__` is itself a storage class."""
    return re.sub(r"\bstatic\b", "", found[0])


def _dynamic_shared(found: re.Match[str]) -> str:
    element = _ALIGNMENT.sub(" ", f"{found['before'] or ''} {found['type']}").replace("\\\n", " ")
    name = found["name"]
    declared = (
        f"static thread_local {element} (&{name}){found['axes']} = "
        f"reinterpret_cast<decltype({name})>(ra::cuda::dynamic_shared)"
    )
    return " ".join(declared.split()) + "\\\n" * found[0].count("\n")


def place_of(program: Program, offset: int) -> tuple[str, int, str]:
    """The file and number of the line that holds `program.text[offset]`, and that line."""
    text = program.text
    *_, marker = re.finditer(r'^#line (\d+) "(.*)"\n', text[:offset], re.MULTILINE)
    line = text[text.rfind("\n", 0, offset) + 1 : text.find("\n", offset)]
    return marker[2], int(marker[1]) + text.count("\n", marker.end(), offset), line.strip()
