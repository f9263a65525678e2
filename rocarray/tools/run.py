"""`python -m rocarray run`: Python itself, with `import cupy` giving rocarray's layer.

The process becomes a new interpreter, so the program's arguments, signals, exit status and
tracebacks are what Python alone would give it. Its children inherit the path.
"""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path
from typing import NoReturn

import rocarray
from rocarray.cupy.importing import SHIMS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s (SCRIPT | -m MODULE) [ARGUMENT ...]"
    parser.add_argument(
        "-m", dest="module", nargs=argparse.REMAINDER, help="a module to run, and its arguments"
    )
    parser.add_argument("script", nargs=argparse.REMAINDER, help="a script, and its arguments")


def _interpreter_flags() -> list[str]:
    """Such as the `-u` of `python -u -m rocarray`, or of `python -um rocarray`."""
    *flags, last = sys.orig_argv[: len(sys.orig_argv) - len(sys.argv) + 1]
    joined = flags.pop() + last if last == "rocarray" else last
    if not joined.endswith("mrocarray"):
        return []
    rest = joined.removesuffix("mrocarray")
    return flags[1:] + [rest] * (rest != "-")


def run(arguments: argparse.Namespace) -> NoReturn:
    if not (arguments.module or arguments.script):
        raise ValueError("name a script, or a module after -m")
    if sys.flags.ignore_environment:
        raise ValueError(
            "with -E or -I, Python ignores the PYTHONPATH that leads to the layer; leave the flag "
            "out, or call rocarray.cupy.install() in the program"
        )
    home = Path(rocarray.__file__).parents[1]
    # A checkout was found through the current folder, which is not on a script's path.
    folders = [SHIMS, str(home) if home == Path.cwd() else "", os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    module = ["-m", *arguments.module] if arguments.module else []
    os.execv(sys.executable, [sys.executable, *_interpreter_flags(), *module, *arguments.script])
