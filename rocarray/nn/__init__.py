"""Attention, norms, convolution and weight files: the parts of a model, as functions on arrays.

Where a docstring is silent, a function behaves as its namesake in `torch.nn.functional`.
"""

from rocarray.nn.activations import *
from rocarray.nn.attention_fused import *
from rocarray.nn.convolution import *
from rocarray.nn.files import *
from rocarray.nn.layers import *
from rocarray.nn.norms import *
from rocarray.nn.paged import *
from rocarray.nn.pooling import *
from rocarray.nn.quantized import *
