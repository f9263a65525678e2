"""Filters and windows, which SciPy designs on the host."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import rocarray as xp
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import common_device
from rocarray.scipy.lacking import scipys

_NAMES = """
    bessel bilinear bilinear_zpk butter buttord cheb1ord cheb2ord cheby1 cheby2 check_COLA
    check_NOLA ellip ellipord firls firwin firwin2 freqs freqz freqz_sos freqz_zpk gammatone
    get_window group_delay iircomb iirdesign iirfilter iirnotch iirpeak kaiser_atten kaiser_beta
    kaiserord lfilter_zi lfiltic minimum_phase normalize remez savgol_coeffs sos2tf sos2zpk
    sosfilt_zi sosfreqz tf2sos tf2zpk zpk2sos zpk2tf
"""


def to_host(value: Any) -> Any:
    if isinstance(value, ROCArray):
        return value.get()[()]
    return type(value)(map(to_host, value)) if type(value) in (tuple, list) else value


def designer(name: str, part: str = "signal") -> Callable[..., Any]:
    def design(*args: Any, **kwargs: Any) -> Any:
        device = kwargs.pop("device", None) or common_device(name, *args, *kwargs.values())

        def to_device(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(to_device, value))
            return xp.asarray(value, device=device) if isinstance(value, np.ndarray) else value

        options = {key: to_host(value) for key, value in kwargs.items()}
        return to_device(getattr(scipys(part), name)(*to_host(args), **options))

    design.__name__ = design.__qualname__ = name
    design.__module__ = f"rocarray.scipy.{part}"
    design.__doc__ = f"SciPy's own `{name}`, on the host. Its arrays are copied to the device."
    return design


DESIGNS = {name: designer(name) for name in _NAMES.split()}
