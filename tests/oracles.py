"""Helpers for other tools' packages."""

import math
import warnings

import numpy as np


def bitsandbytes():
    """The package, which only slow tests may need. Its import trips PyTorch's warnings."""
    with warnings.catch_warnings(action="ignore"):
        import bitsandbytes as package
    return package


def finish_gguf(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def random_blocks(kind, shape):
    """The bytes of a GGUF tensor of this type, drawn again until each block's values are modest."""
    import gguf

    rng, kind = np.random.default_rng(0), gguf.GGMLQuantizationType[kind]
    elements, nbytes = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.empty((math.prod(shape) // elements, nbytes), np.uint8)
    left = np.arange(len(blocks))
    while left.size:
        blocks[left] = rng.integers(0, 256, (left.size, nbytes), np.uint8)
        with np.errstate(all="ignore"):
            largest = abs(gguf.dequantize(blocks[left], kind)).max(axis=1)
        left = left[~((largest > 1e-3) & (largest < 1e3))]
    return blocks.reshape(*shape[:-1], -1)
