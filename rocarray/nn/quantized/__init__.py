"""Weights in 8 and 4 bits, and Adam with 8-bit state."""

from rocarray.nn.quantized.adam import adam_moments, adam_step
from rocarray.nn.quantized.array import QuantizedArray
from rocarray.nn.quantized.blockwise import BlockwiseArray, quantize_blockwise
from rocarray.nn.quantized.dequantizing import embedding
from rocarray.nn.quantized.joining import join_weights
from rocarray.nn.quantized.quantizing import quantize

__all__ = [
    "BlockwiseArray",
    "QuantizedArray",
    "adam_moments",
    "adam_step",
    "embedding",
    "join_weights",
    "quantize",
    "quantize_blockwise",
]
