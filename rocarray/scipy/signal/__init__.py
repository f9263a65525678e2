"""`scipy.signal`: convolutions, filters, changes of rate, spectra and peaks."""

from rocarray.scipy.lacking import refusal as _refusal
from rocarray.scipy.signal import derivatives as _derivatives
from rocarray.scipy.signal import windows
from rocarray.scipy.signal.convolution import (
    choose_conv_method,
    convolve,
    convolve2d,
    correlate,
    correlate2d,
    correlation_lags,
    fftconvolve,
    oaconvolve,
)
from rocarray.scipy.signal.design import DESIGNS as _DESIGNS
from rocarray.scipy.signal.extrema import argrelextrema, argrelmax, argrelmin
from rocarray.scipy.signal.filtering import filtfilt, lfilter, sosfilt, sosfiltfilt
from rocarray.scipy.signal.fitting import detrend, savgol_filter
from rocarray.scipy.signal.medians import medfilt, medfilt2d
from rocarray.scipy.signal.peaks import find_peaks, peak_prominences, peak_widths
from rocarray.scipy.signal.resampling import decimate, resample, resample_poly, upfirdn
from rocarray.scipy.signal.spectra import (
    coherence,
    csd,
    hilbert,
    istft,
    periodogram,
    spectrogram,
    stft,
    welch,
)

__all__ = [
    "argrelextrema",
    "argrelmax",
    "argrelmin",
    "choose_conv_method",
    "coherence",
    "convolve",
    "convolve2d",
    "correlate",
    "correlate2d",
    "correlation_lags",
    "csd",
    "decimate",
    "detrend",
    "fftconvolve",
    "filtfilt",
    "find_peaks",
    "hilbert",
    "istft",
    "lfilter",
    "medfilt",
    "medfilt2d",
    "oaconvolve",
    "peak_prominences",
    "peak_widths",
    "periodogram",
    "resample",
    "resample_poly",
    "savgol_filter",
    "sosfilt",
    "sosfiltfilt",
    "spectrogram",
    "stft",
    "upfirdn",
    "welch",
    "windows",
]
__all__ += list(_DESIGNS)
globals().update(_DESIGNS)

__getattr__ = _refusal("signal")


def __dir__() -> list[str]:
    return __all__
