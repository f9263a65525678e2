"""Run fuzz targets, and print each kind of failure once with the command that repeats it."""

import argparse
import faulthandler
import random
import resource
import traceback
import warnings

from rocarray.backends.checking import sanitizing
from tests.fuzz import einsum, files, kernels, names

TARGETS = {
    "einsum": einsum.subscripts,
    "devices": names.device,
    "parameters": kernels.declared_parameters,
    "options": kernels.options,
    "signatures": kernels.signatures,
    "comments": kernels.comments,
    "safetensors": files.safetensors,
    "gguf": files.gguf,
    "numpy": files.numpy_file,
}
MAX_BYTES = 4 << 30
MAX_SECONDS = 120


def main(words=None):
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--first", type=int, default=0, help="the first input's seed")
    parser.add_argument("--count", type=int, default=1000, help="inputs for each target")
    arguments = parser.parse_args(words)
    if unknown := set(arguments.targets) - set(TARGETS):
        parser.error(f"there is no target {min(unknown)}")
    if not sanitizing():  # the sanitizer reserves terabytes of addresses
        _, most = resource.getrlimit(resource.RLIMIT_DATA)
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES if most < 0 else most, most))
    warnings.simplefilter("error")
    warnings.filterwarnings("ignore", "Data type alias")  # NumPy's own, on its way to a refusal
    places = set()
    for name in arguments.targets or TARGETS:
        accepted = 0
        for seed in range(arguments.first, arguments.first + arguments.count):
            faulthandler.dump_traceback_later(MAX_SECONDS, exit=True)
            try:
                accepted += TARGETS[name](random.Random(seed))
            except Exception as error:
                cause = error.__context__ if isinstance(error, AssertionError) else None
                frame = traceback.extract_tb((cause or error).__traceback__)[-1]
                if (place := (frame.filename, frame.lineno, type(cause or error))) not in places:
                    places.add(place)
                    print(f"python -m tests.fuzz {name} --first {seed} --count 1")
                    print(
                        *(line[:500] for line in traceback.format_exception(error, limit=-3)),
                        sep="",
                    )
        print(f"{name}: {accepted} of {arguments.count} inputs were accepted", flush=True)
    faulthandler.cancel_dump_traceback_later()
    return bool(places)


if __name__ == "__main__":
    raise SystemExit(main())
