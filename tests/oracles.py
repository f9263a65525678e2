"""Other tools' packages, which only the slow tests need."""

import warnings


def bitsandbytes():
    """The package, whose import trips PyTorch's deprecation warnings."""
    with warnings.catch_warnings(action="ignore"):
        import bitsandbytes as package
    return package
