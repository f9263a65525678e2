"""Names and text from users and files stay text, in generated source and in HTML."""

from xml.etree import ElementTree

import numpy as np
import pytest

import rocarray as xp
from rocarray import nn
from rocarray.raw.program import program_of
from tests.support import run_python

MARKUP = "<script>alert('a & b')</script>"
NOT_NAMES = ("x; int y", "k() {} void other", "k\n#error", 'k"', "k\\", "k/*", "../k#", "ké", "")


@pytest.mark.parametrize("name", NOT_NAMES)
def test_a_kernels_name_cannot_be_code(name):
    with pytest.raises(ValueError, match="must be a C identifier"):
        xp.ElementwiseKernel("T x", "T y", "y = x", name)
    with pytest.raises(ValueError, match="must be a C identifier"):
        xp.ReductionKernel("T x", "T y", "x", "a + b", "y = a", "0", name)
    with pytest.raises(ValueError, match="is not the name of a kernel"):
        xp.RawKernel("", name)
    with pytest.raises(ValueError, match="is not a parameter"):
        xp.ElementwiseKernel(f"T {name}", "T y", "")


@pytest.mark.parametrize("name", ["_turn", "_first", "_end", "_i", "_J", "_s", "_held_x"])
def test_a_parameter_cannot_be_hidden_by_a_generated_variable(name):
    with pytest.raises(ValueError, match=f"generated code uses the name {name}"):
        xp.ElementwiseKernel(f"T x, T {name}", "T y", f"y = x + {name}")


def test_parameters_that_would_silently_mean_something_else():
    with pytest.raises(ValueError, match="a is the reduced value"):
        xp.ReductionKernel("T x", "T a", "x", "a + b", "a = a", "0")
    with pytest.raises(TypeError, match=r"'float' is not a supported dtype; .*float32"):
        xp.ElementwiseKernel("T x", "float y", "y = x")


@pytest.mark.parametrize(
    "options", [("-D", "A=1\n#error"), ("-DA=\\",), ("-DA=/*",), ("-U", "A B")]
)
def test_a_macro_ends_with_its_line(options):
    with pytest.raises(ValueError, match=r"k: .*option"):
        program_of("k", "", options, [])


def test_strings_and_a_headers_name_reach_the_kernel_as_they_are(tmp_path):
    text = 'extern __shared__ int s[]; static __shared__ asm("mov") // /*\n#include <x>\n*/'
    folder = tmp_path / 'it\'s "odd" \\'
    folder.mkdir()
    (folder / 'a"b\\.h').write_text(f'#pragma once\n__device__ const char TEXT[] = R"({text})";')
    code = """#include <a"b\\.h>
        __global__ void copy(char* out) { out[threadIdx.x] = TEXT[threadIdx.x]; }"""
    out = xp.asarray(np.zeros(len(text), np.uint8))
    xp.RawKernel(code, "copy", (f"-I{folder}",))(1, len(text), (out,))
    assert out.get().tobytes().decode() == text


@pytest.mark.slow
def test_a_files_names_are_in_no_kernel_and_no_page(tmp_path):
    name, host = f'{MARKUP}\n#error "*/', np.ones((2, 64), np.float32)
    nn.save(file := tmp_path / "<script>.safetensors", {name: nn.quantize(host, "q8_0")})
    code = f"""
        import rocarray as xp
        from rocarray import nn
        with xp.profile() as profile:
            values = nn.load({str(file)!r})[{name!r}].dequantize()
        print(f"<p>{{profile._repr_html_()}}{{values._repr_html_()}}</p>")
    """
    result = run_python(code, ROCARRAY_PRINT_SOURCE=1)
    assert "dequantize" in result.stderr, "the generated source"
    assert "dequantize" in "".join(ElementTree.fromstring(result.stdout).itertext())
    assert "script" not in result.stdout + result.stderr


def test_a_templates_name_stays_text_in_a_profile():
    name = "fill<(1 < 2 && 3 > 2)>"
    kernel = xp.RawKernel("template <int N> __global__ void fill(int* x) { *x = N; }", name)
    x = xp.asarray(np.int32([0]))
    with xp.profile() as profile:
        kernel(1, 1, (x,))
    assert x.tolist() == [1]
    assert ElementTree.fromstring(profile._repr_html_()).findtext(".//tbody/tr/td") == name
