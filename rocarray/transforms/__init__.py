"""Functions that take a function of arrays, and give another."""

from rocarray.transforms.autodiff import moves, orderings, products
from rocarray.transforms.custom_gradients import checkpoint, custom_vjp, stop_gradient
from rocarray.transforms.gradients import grad, value_and_grad, vjp
from rocarray.transforms.jitted import jit

__all__ = ["checkpoint", "custom_vjp", "grad", "jit", "stop_gradient", "value_and_grad", "vjp"]
