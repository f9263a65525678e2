"""Small inputs on which GPU libraries are known to go wrong, with results that need no oracle."""

import math
import shutil
import subprocess
import textwrap
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import rocarray as xp
from rocarray import nn
from rocarray.nn.quantized.pack import pack
from tests import standins
from tests.support import assert_close, assert_same, compile_together


@pytest.mark.slow
def test_attention_has_a_kernel_for_every_head_size(device):
    """The scores are 0 and ln 3, so the weights are 1/4 and 3/4, from the last element alone."""

    def results():
        for size in (1, 7, 40, 72, 80, 257, 512):
            q, k, v = (np.zeros((1, 1, length, size), np.float16) for length in (1, 2, 2))
            q[..., -1], k[..., 1, -1], v[..., 1, :] = math.sqrt(size), math.log(3), 4
            yield size, nn.attention(q, k, v)

    compile_together(device, lambda: list(results()))
    for size, out in results():
        assert_close(out, np.full((1, 1, 1, size), 3), xp.float16, 1)


@pytest.mark.slow
def test_a_short_last_block_at_either_wave_size(device):
    row = np.float16([[2] * 64 + [0.5, -0.5, 0]])
    weight = nn.quantize(row, "nf4", 64)
    assert weight.parts["scales"].tolist() == [2, 0.5]
    assert_same(weight.dequantize(), row)
    assert_same(nn.linear(np.eye(67, dtype=np.float16)[-4:], weight), row.T[-4:])


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["gfx90a", "gfx950", "gfx1030", "gfx1201", "gfx906", "gfx1010"])
def test_planner_and_kernel_agree_on_the_launch_for_every_other_kind_of_chip(arch):
    def results():
        return [nn.linear(np.ones((count, 256), np.float16), weight()) for count in (1, 2, 8, 9)]

    def weight():
        codes = xp.asarray(np.zeros((4, 256), np.uint8))
        scales = xp.asarray(np.full((4, 8), -1 / 8, np.float16))
        return pack("q4_0", (4, 256), xp.float16, None, codes=codes, scales=scales)

    with xp.Device(f"cpu:{arch}") as device:
        compile_together(device, results)
        for result in results():
            assert_same(result, np.full((len(result), 4), 256, np.float16))


@pytest.mark.slow
def test_fp8_bytes_mean_e4m3fn_even_where_the_chips_own_format_is_fnuz(device):
    codes, scales = xp.asarray(np.uint8([[0x80, 0x38]])), xp.asarray(np.float32([[1]]))
    weight = pack("fp8", (1, 2), xp.float32, None, codes=codes, scales=scales)
    assert_same(weight.dequantize(), np.float32([[-0.0, 1]]))


def test_fnuz_is_refused_and_not_taken_for_the_other_fp8(tmp_path):
    with pytest.raises(TypeError, match="float8_e4m3fnuz"):
        xp.asarray(np.uint8([0x80, 0x38]).view(ml_dtypes.float8_e4m3fnuz))
    header = b'{"w":{"dtype":"F8_E4M3FNUZ","shape":[2],"data_offsets":[0,2]}}'
    file = tmp_path / "model.safetensors"
    file.write_bytes(len(header).to_bytes(8, "little") + header + b"\x80\x38")
    with pytest.raises(ValueError, match=r"load: .*F8_E4M3FNUZ"):
        nn.load(file)


#: Another library. It can read our memory only through the runtime that allocated it.
PEER = """
    int hipMemcpy(void*, const void*, unsigned long, int);
    int hipGetDeviceCount(int*);
    int start(void) { int count; return hipGetDeviceCount(&count); }
    long read_first(void* at) { long first; return hipMemcpy(&first, at, 8, 2) ? -1 : first; }
"""


@pytest.mark.slow
@pytest.mark.parametrize("peer_first", [True, False])
@pytest.mark.parametrize("bundled", [False, True], ids=["the system's ROCm", "its own ROCm"])
def test_another_library_and_we_share_one_hip_runtime(tmp_path, bundled, peer_first):
    """Where it brings a ROCm of its own, ROCM_PATH must name that."""
    rocm = Path(standins.environment()["ROCM_PATH"])
    if bundled:
        rocm = shutil.copytree(rocm, tmp_path / "peer", symlinks=True)
    library = tmp_path / "libpeer.so"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library, f"-L{rocm}/lib", "-lamdhip64"]
    subprocess.run([*command, f"-Wl,-rpath,{rocm}/lib"], input=PEER.encode(), check=True)
    starts = [
        f"peer = ctypes.CDLL({str(library)!r}); assert not peer.start()",
        "import rocarray as xp; total = xp.sum(xp.asarray([1, 2, 3])); xp.synchronize()",
    ]
    script = textwrap.dedent(f"""
        import ctypes
        {"; ".join(starts if peer_first else starts[::-1])}
        copies = {{line.split()[-1] for line in open("/proc/self/maps") if "libamdhip64" in line}}
        print(total.device, peer.read_first(ctypes.c_void_p(total.data_ptr())), len(copies))
    """)
    result = standins.run(script, {"ROCM_PATH": rocm})
    assert result.stdout == "hip:0 6 1\n", result.stderr
