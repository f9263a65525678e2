"""The private names that the first release's pickles hold. New pickles hold only public ones.

Those in `_MOVED` are gone, and lead to today's. The rest are where they were: `Device` in
runtime.device, `Generator` in random.generator, `Source` in random.source, `QuantizedArray` and
`BlockwiseArray` in nn.quantized.array and blockwise, and the classes of raw.kernels and
raw.declared. Whichever moves needs an entry.
"""

import sys
from types import ModuleType

from rocarray.functions.creation import asarray

#: A module comes after its package.
_MOVED = {"rocarray.ops": {}, "rocarray.ops.creation": {"asarray": asarray}}

for _path, _names in _MOVED.items():
    vars(sys.modules.setdefault(_path, ModuleType(_path))).update(_names)
