"""Attention, norms, convolution and weight files: the parts of a model, as functions on arrays.

Where a docstring is silent, a function behaves as its namesake in `torch.nn.functional`.
"""

from rocarray.nn import activations as _activations
from rocarray.nn.activations import *
from rocarray.nn.attention.fused import attention, attention_backward
from rocarray.nn.attention.paged import append_to_pages, paged_attention
from rocarray.nn.batch_normalization import batch_norm
from rocarray.nn.convolution import conv1d, conv2d, conv_transpose2d
from rocarray.nn.cross_entropy import cross_entropy
from rocarray.nn.dropout import dropout
from rocarray.nn.experts.linear import expert_linear
from rocarray.nn.files.weights import load, load_metadata, save
from rocarray.nn.interpolation import interpolate
from rocarray.nn.layers import gelu, linear, rope
from rocarray.nn.logsumexp import logsumexp
from rocarray.nn.norms import (
    add_rms_norm,
    group_norm,
    layer_norm,
    layer_norm_backward,
    log_softmax,
    rms_norm,
    rms_norm_backward,
    softmax,
)
from rocarray.nn.optimizers.adam import adam_moments, adam_step
from rocarray.nn.optimizers.clipping import clip_grad_norm
from rocarray.nn.optimizers.trees import SGD, AdamW
from rocarray.nn.pooling import avg_pool2d, max_pool2d
from rocarray.nn.quantized.array import QuantizedArray
from rocarray.nn.quantized.blockwise import BlockwiseArray, quantize_blockwise
from rocarray.nn.quantized.embedding import embedding
from rocarray.nn.quantized.joining import join_weights, stack_weights
from rocarray.nn.quantized.quantize import quantize
from rocarray.nn.sample import sample
from rocarray.nn.topk import topk

__all__ = [
    "SGD",
    "AdamW",
    "BlockwiseArray",
    "QuantizedArray",
    "adam_moments",
    "adam_step",
    "add_rms_norm",
    "append_to_pages",
    "attention",
    "attention_backward",
    "avg_pool2d",
    "batch_norm",
    "clip_grad_norm",
    "conv1d",
    "conv2d",
    "conv_transpose2d",
    "cross_entropy",
    "dropout",
    "embedding",
    "expert_linear",
    "gelu",
    "group_norm",
    "interpolate",
    "join_weights",
    "layer_norm",
    "layer_norm_backward",
    "linear",
    "load",
    "load_metadata",
    "log_softmax",
    "logsumexp",
    "max_pool2d",
    "paged_attention",
    "quantize",
    "quantize_blockwise",
    "rms_norm",
    "rms_norm_backward",
    "rope",
    "sample",
    "save",
    "softmax",
    "stack_weights",
    "topk",
]
__all__ += _activations.__all__


def __dir__() -> list[str]:
    return __all__
