"""`python -m tests.audit ARCH`: audit one chip, with a row for every kernel."""

import argparse
import sys

from rocarray.backends.errors import CompileError, DeviceUnavailableError
from rocarray.backends.hip.compiler import ParallelHipCompiler
from rocarray.tools import catalogue
from tests.audit import audit, disassembly
from tests.audit.chips import CHIPS

parser = argparse.ArgumentParser(prog="python -m tests.audit", description=__doc__)
parser.add_argument("arch", choices=CHIPS)
parser.add_argument("--sample", action="store_true", help=audit.sample.__doc__)
parser.add_argument("--tuned", action="store_true", help="only those with a speed target")
parser.add_argument("--only", default="", metavar="TEXT", help=audit.matching.__doc__)
parser.add_argument("--listing", action="store_true", help="print each kernel's instructions too")
arguments = parser.parse_args()

try:
    with ParallelHipCompiler(arguments.arch) as compiler:
        entries = audit.matching(catalogue.entries(compiler.target), arguments.only)
        entries = [entry for entry in entries if entry.tuned or not arguments.tuned]
        if not entries:
            parser.error(f"no such kernel, family or case has {arguments.only!r} in its name")
        kernels = audit.build(compiler, audit.sample(entries) if arguments.sample else entries)
except (CompileError, DeviceUnavailableError) as error:
    sys.exit(str(error))
for each in kernels if arguments.listing else ():
    print(f"{each.entry.kernel.name} ({each.entry.cases[0].name}):")
    print(disassembly.listing(each.instructions), end="\n\n")
print(audit.table(kernels), audit.summary(kernels), sep="\n")
sys.exit("\n".join(map(str, audit.faults(kernels))) or 0)
