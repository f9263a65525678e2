"""`scipy.signal.windows`, which SciPy computes on the host."""

from rocarray.scipy.lacking import refusal as _refusal
from rocarray.scipy.signal.design import designer as _designer

_NAMES = """
    barthann bartlett blackman blackmanharris bohman boxcar chebwin cosine dpss exponential flattop
    gaussian general_cosine general_gaussian general_hamming get_window hamming hann kaiser
    kaiser_bessel_derived lanczos nuttall parzen taylor triang tukey
"""

__all__ = _NAMES.split()
globals().update({name: _designer(name, "signal.windows") for name in __all__})
__getattr__ = _refusal("signal.windows")


def __dir__() -> list[str]:
    return __all__
