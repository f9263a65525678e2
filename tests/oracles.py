"""Helpers for other tools' packages."""

import warnings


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
