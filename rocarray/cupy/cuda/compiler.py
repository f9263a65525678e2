"""`cupy.cuda.compiler`: what a kernel that does not compile raises."""

from rocarray import CompileError
from rocarray.cupy.lacking import refusal

CompileException = CompileError

__getattr__ = refusal("cupy.cuda.compiler")
