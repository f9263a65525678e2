"""Whether rocBLAS would find kernels for a chip, in the layouts that it is installed with."""

import pytest

from rocarray.backends.hip import blas

ARCH = "gfx90a:sramecc+:xnack-"
INDEX = "TensileLibrary_lazy_gfx90a.dat"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes empty files, named from the folder that holds librocblas."""
    lib = tmp_path / "rocm" / "lib"
    monkeypatch.delenv("ROCBLAS_TENSILE_LIBPATH", raising=False)
    monkeypatch.setattr(blas, "_rocblas_file", lambda: lib / "librocblas.so.4")

    def make(*names):
        for name in names:
            (lib / name).parent.mkdir(parents=True, exist_ok=True)
            (lib / name).touch()
        return lib

    return make


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ([INDEX], True),
        (["TensileLibrary_gfx90a.dat"], True),
        (["TensileLibrary_gfx90a.yaml"], True),
        ([f"gfx90a/{INDEX}"], True),
        ([f"gfx90a-xnack-/{INDEX}"], True),
        (["TensileLibrary.dat", "Kernels.so-000-gfx90a-xnack-.hsaco"], True),
        ([f"gfx90a-xnack+/{INDEX}"], False),
        ([INDEX, "gfx90a/other"], False),
        (["TensileLibrary.dat", "Kernels.so-000-gfx908.hsaco"], False),
        (["Kernels.so-000-gfx90a.hsaco", "TensileLibrary_gfx90a.co"], False),
        (["TensileLibrary_Type_SS_fallback_gfx90a.hsaco"], False),
        (["TensileLibrary_lazy_gfx908.dat"], False),
        ([], False),
    ],
    ids=str,
)
def test_only_an_index_counts(install, files, found):
    install(*(f"rocblas/library/{name}" for name in files))
    assert blas.rocblas_has_kernels(ARCH) == found


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ([f"rocblas/4.4.1/library/{INDEX}"], True),
        ([f"rocblas/4/library/{INDEX}"], True),
        ([f"rocblas/5/library/{INDEX}", f"rocblas/41/library/{INDEX}"], False),
        ([f"../Tensile/library/{INDEX}"], True),
        ([f"rocblas/5.0.0/library/{INDEX}", "rocblas/4.4.1/library/other"], False),
        ([f"library/{INDEX}"], True),
        ([f"rocblas/library/{INDEX}", "library/other"], False),
    ],
    ids=str,
)
def test_only_one_folder_counts(install, files, found):
    install(*files)
    assert blas.rocblas_has_kernels(ARCH) == found


def test_the_variable_replaces_the_folder(install, monkeypatch):
    lib = install(f"rocblas/library/{INDEX}", "mine/TensileLibrary_lazy_gfx1103.dat")
    monkeypatch.setenv("ROCBLAS_TENSILE_LIBPATH", str(lib / "mine"))
    assert blas.rocblas_has_kernels("gfx1103")
    assert not blas.rocblas_has_kernels(ARCH)
    monkeypatch.setenv("ROCBLAS_TENSILE_LIBPATH", "")
    assert not blas.rocblas_has_kernels(ARCH)
