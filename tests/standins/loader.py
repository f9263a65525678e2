"""The Python half of modules.c, which imports this when the first code object is loaded.

A function's symbol is unique to its Kernel, so the code object says which kernels to build for the
host, posing as the same chip. A user's program is known by the mark that its binary holds.
Nothing in rocarray is patched, and launches never enter Python.
"""

import ctypes
import functools
import struct
import sys
import traceback
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_ushort, c_void_p

from rocarray.backends.cpu import module as host_module
from rocarray.backends.cpu.compiler import HostCompiler
from rocarray.backends.hip.bindings import binding
from rocarray.backends.hip.compiler import HipCompiler
from rocarray.backends.hip.libraries import library_path
from rocarray.ir.kernel import Kernel
from rocarray.raw import loading
from rocarray.raw.program import Program
from rocarray.runtime.kernel_cache import build
from tests import heap
from tests.audit.code_object import CodeObject

_errors = binding("hip").hipError_t
_library = ctypes.CDLL(library_path("amdhip64"))
_callbacks = []
_modules = {}
#: Host libraries whose variables have become device memory, and so must stay mapped.
_with_variables = []


class _Description(ctypes.Structure):
    """Description of modules.c."""

    _fields_ = (
        ("entry", c_void_p),
        ("runtime", c_void_p),
        ("argument_bytes", c_uint),
        ("launch_bound", c_uint),
        ("shared_bytes", c_uint),
        ("private_bytes", c_uint),
        ("registers", c_uint),
        ("is_raw", c_uint),
        ("pointer_count", c_uint),
        ("pointer_offsets", c_ushort * 512),
    )


class _Module:
    def __init__(self, code, chip):
        self.metadata = code.kernels
        self.symbols = code.symbols
        self.chip = chip
        instances = heap.kernels_and_programs()
        programs = (each for each in instances if type(each) is Program)
        marked = (each for each in programs if struct.pack("<Q", each.mark) in code.image)
        self.program = next(marked, None) if "ra_signature_0" in code.symbols else None
        #: The host's build of each kernel, once that was asked for.
        self.hosts = {}

    @functools.cached_property
    def host(self):
        """The host's build of a user's program."""
        return host_module.HostModule(loading.build(HostCompiler(self.chip), self.program).binary)

    def entry(self, symbol):
        """The host's function for one of the code object's, or None."""
        if self.program:
            symbols = loading.build(HipCompiler(self.chip), self.program).symbols
            is_known = symbol in symbols
            return self.host._library[f"ra_entry_{symbols.index(symbol)}"] if is_known else None
        if symbol not in self.hosts:  # whoever asks holds that kernel, if not the binary's others
            alive = {x.symbol: x for x in heap.kernels_and_programs() if type(x) is Kernel}
            new = [each for each in self.metadata if each in alive]
            if symbol not in new:
                return None
            built = build(HostCompiler(self.chip), [alive[each] for each in new])
            host = host_module.HostModule(built)
            for each in new:  # another thread may have handed out an entry meanwhile
                self.hosts.setdefault(each, host)
        return self.hosts[symbol]._library[f"{symbol}_host"]


def _fills(variable, *argument_types):
    """Put the function in one of the C library's function pointers."""

    def register(function):
        def guarded(*arguments):
            try:
                return function(*arguments) or 0
            except BaseException:  # ctypes would swallow it, and return no particular status
                traceback.print_exc()
                return _errors.hipErrorUnknown

        _callbacks.append(ctypes.CFUNCTYPE(c_int, *argument_types)(guarded))
        c_void_p.in_dll(_library, variable).value = ctypes.cast(_callbacks[-1], c_void_p).value

    return register


def _refuse(error, reason):
    print(f"stand-in: {reason}", file=sys.stderr)
    return error


@_fills("standin_load", c_void_p, c_void_p, c_char_p, c_size_t)
def _load(handle, image, arch, shared_bytes):
    if ctypes.string_at(image, 4) != b"\x7fELF":
        return _refuse(_errors.hipErrorInvalidImage, "the image is not an ELF file")
    # HIP is told no size. The section headers come last.
    start, size, count = struct.unpack("<40xQ10xHH", ctypes.string_at(image, 62))
    try:
        code = CodeObject(ctypes.string_at(image, start + size * count))
    except ValueError as error:
        return _refuse(_errors.hipErrorInvalidImage, error)
    chip, *features = arch.decode().split(":")
    built_for, *needs = code.arch.split(":")
    if built_for != chip or not set(needs) <= set(features):
        reason = f"a code object for {code.arch} does not run on {arch.decode()}"
        return _refuse(_errors.hipErrorNoBinaryForGpu, reason)
    if any(each[".group_segment_fixed_size"] > shared_bytes for each in code.kernels.values()):
        return _refuse(_errors.hipErrorInvalidImage, f"more shared memory than {chip} has")
    _modules[handle] = _Module(code, chip)
    return None


@_fills("standin_describe", c_void_p, c_char_p, POINTER(_Description))
def _describe(handle, name, description):
    module, symbol = _modules[handle], name.decode()
    if symbol not in module.metadata:
        return _refuse(_errors.hipErrorNotFound, f"the module has no function {symbol}")
    if not (entry := module.entry(symbol)):
        return _refuse(_errors.hipErrorNotSupported, f"{symbol} is not the symbol of a Kernel")
    metadata = module.metadata[symbol]
    arguments = metadata.get(".args", [])
    given = [each for each in arguments if not each[".value_kind"].startswith("hidden_")]
    pointers = [each[".offset"] for each in given if each[".value_kind"] == "global_buffer"]
    description[0] = _Description(
        entry=ctypes.cast(entry, c_void_p),
        runtime=host_module._runtime("ra_raw_runtime" if module.program else "ra_host_runtime"),
        argument_bytes=max((each[".offset"] + each[".size"] for each in given), default=0),
        launch_bound=metadata[".max_flat_workgroup_size"],
        shared_bytes=metadata[".group_segment_fixed_size"],
        private_bytes=metadata[".private_segment_fixed_size"],
        registers=metadata[".vgpr_count"],
        is_raw=bool(module.program),
        pointer_count=len(pointers),
        pointer_offsets=tuple(pointers),
    )
    return None


@_fills("standin_variable", c_void_p, c_char_p, POINTER(c_void_p), POINTER(c_size_t))
def _variable(handle, name, address, nbytes):
    module, symbol = _modules[handle], name.decode()
    if not module.program or symbol not in module.symbols:
        return _refuse(_errors.hipErrorNotFound, f"the module has no variable {symbol}")
    address[0], nbytes[0] = module.host.address_of(symbol), module.symbols[symbol].size
    _with_variables.append(module.host)
    return None


# Last, since modules.c takes it as the sign that all are there.
@_fills("standin_unload", c_void_p)
def _unload(handle):
    del _modules[handle]
