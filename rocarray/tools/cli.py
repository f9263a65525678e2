"""The commands. Each is a module with `add_arguments(parser)` and `run(arguments) -> status`."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Sequence

from rocarray._version import __version__
from rocarray.backends.errors import CompileError, DeviceError, DeviceUnavailableError

_COMMANDS = {
    "run": ("run", "run a program that was written for CuPy, unchanged"),
    "doctor": ("doctor", "say what is installed, and how to fix what is wrong"),
    "selftest": ("selftest", "check every kernel family on this machine's device"),
    "bench": ("bench.command", "time operations beside the installed peers"),
    "tune": ("tune", "time this card's routes and block shapes now, and keep the best"),
    "compile": ("compile", "build the catalogue's kernels for an AMD chip, without a GPU"),
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="python -m rocarray")
    parser.add_argument("--version", action="version", version=f"rocarray {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (module, summary) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            chosen = importlib.import_module(f"rocarray.tools.{module}")
            chosen.add_arguments(command)
    arguments = parser.parse_args(words)
    try:
        return int(chosen.run(arguments))
    except (
        CompileError,
        DeviceError,
        DeviceUnavailableError,
        MemoryError,
        OSError,
        ValueError,
    ) as error:
        print(f"rocarray {arguments.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
