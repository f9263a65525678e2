"""Weights in 8 and 4 bits, and Adam with 8-bit state."""

from rocarray.nn.quantized.adam import *
from rocarray.nn.quantized.blockwise import *
