"""ROCARRAY_SANITIZE and ROCARRAY_SHUFFLE each catch bad kernels, and find ours clean."""

import json
import re

import numpy as np
import pytest

import rocarray as xp
from rocarray.backends import checking
from rocarray.backends.source import KERNELS
from rocarray.tools.selftest import checks
from rocarray.tools.selftest.checks import Check
from tests.support import run_python, smallest_cases

ARCHS = ("gfx942", "gfx1100")
UNCHECKED = {"ROCARRAY_SANITIZE": None, "ROCARRAY_SHUFFLE": None}

#: Statements that are right for `n` = 7 and faulty for 8, and what the report then says. `x` has
#: 8 elements, and there are 32 bytes of dynamic shared memory.
FAULTS = {
    "x[0] = x[n];": "heap-buffer-overflow",
    "x[7 - n] = 1;": "heap-buffer-overflow",
    "memset(x, 0, 25 + n);": "heap-buffer-overflow",
    "x[0] = n == 8 ? *freed : 0;": "heap-use-after-free",
    "int own[8] = {}; int* at = own; x[0] = at[n];": "stack-buffer-overflow",
    "__shared__ int s[8]; int* at = s; at[n] = 1; __syncthreads();": "global-buffer-overflow",
    "static __shared__ int s[2][8]; s[0][n] = 1;": "index 8 out of bounds",
    "in_a_template<int>(n);": "global-buffer-overflow",
    "extern __shared__ int d[]; x[0] = d[n];": "use-after-poison",
    "x[0] = n * (1 << 28);": "signed integer overflow",
    "x[0] = 1u << 4 * n;": "shift exponent 32",
    "x[0] = *(int*)((char*)x + n - 7);": "misaligned address",
    "x[0] = int(n * 3e8f);": "outside the range",
}
EACH_IN_A_CHILD = """
    import os, sys
    import numpy as np
    import rocarray as xp

    code = "".join(
        f'extern "C" __global__ void k{place}(int* x, int* freed, int n) {{ {body} }}\\n'
        for place, body in enumerate(BODIES)
    )
    template = "template <class T> __device__ void in_a_template(int n) "
    code = template + "{ __shared__ T s[8]; T* at = s; at[n] = 1; }\\n" + code
    module = xp.RawModule(code=code)
    x, freed = xp.asarray(np.zeros(8, np.int32)), xp.empty(8, dtype=xp.int32).data_ptr()
    xp.memory.release()
    for place in range(len(BODIES)):
        kernel = module.get_function(f"k{place}")
        kernel(1, 1, (x, np.uintp(freed), 7), shared_mem=32)
        if not os.fork():
            kernel(1, 1, (x, np.uintp(freed), 8), shared_mem=32)
            os._exit(0)
        print(f"ended by signal {os.WTERMSIG(os.wait()[1])}", file=sys.stderr, flush=True)
"""


def output(code, **variables):
    result = run_python(code, **UNCHECKED | variables)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.mark.slow
def test_the_sanitizers_end_a_faulty_kernel_at_its_line():
    code = f"\n    BODIES = {list(FAULTS)}{EACH_IN_A_CHILD}"
    said = output(code, ROCARRAY_SANITIZE=1, ROCARRAY_DEVICE="cpu:gfx942").stderr
    *reports, rest = said.split("ended by signal 6\n")
    assert (len(reports), rest) == (len(FAULTS), ""), said
    for line, (report, cause) in enumerate(zip(reports, FAULTS.values(), strict=True), 2):
        assert cause in report
        assert re.search(rf"\bcode:{line}\b", report), report
        assert 'File "<string>", line' in report


@pytest.mark.slow
def test_the_sanitizers_check_the_librarys_own_kernels_and_poison_new_memory():
    code = """
        import rocarray as xp
        from rocarray.core import storage
        print(xp.empty(2).tolist(), xp.empty(2, dtype=xp.int32).tolist())
        x = xp.asarray([1.0, 2.0, 3.0])
        print(float(xp.sum(x)), flush=True)
        xp.sum(storage.view(x, (4,), (1,))).get()
    """
    result = run_python(code, ROCARRAY_SANITIZE=1, ROCARRAY_DEVICE="cpu", ROCARRAY_FUSE="always")
    assert (result.returncode, result.stdout) == (-6, "[nan, nan] [-1, -1]\n6.0\n"), result.stderr
    assert "heap-buffer-overflow" in result.stderr
    assert "array/reduce.hip:" in result.stderr


#: Each thread takes a ticket. The other two kernels are right only in the usual order.
RACES = """
    extern "C" __global__ void tickets(int* x) {
      x[blockIdx.x * blockDim.x + threadIdx.x] = atomicAdd(x + gridDim.x * blockDim.x, 1);
      WAIT;
    }
    extern "C" __global__ void carry_from_the_last_block(int* x) {
      if (!threadIdx.x) x[blockIdx.x] = blockIdx.x ? x[blockIdx.x - 1] + 1 : 0;
    }
    extern "C" __global__ void no_barrier(int* x) {
      __shared__ int s[160];
      s[threadIdx.x] = 0;
      WAIT;
      s[threadIdx.x] = x[threadIdx.x] = threadIdx.x ? s[threadIdx.x - 1] + 1 : 0;
    }
"""
BY_SEED = """
    import json, os
    import numpy as np
    import rocarray as xp
    from tests.backends.test_emulation import run

    def results():
        module = xp.RawModule(code=CODE)
        for name, blocks in (("tickets", 7), ("carry_from_the_last_block", 7), ("no_barrier", 1)):
            x = xp.asarray(np.zeros(7 * 160 + 1, np.int32))
            module.get_function(name)(blocks, 160, (x,))
            yield x.tolist()
        yield run(xp.Device().arch, "static int next; value = next++;", "sync" in CODE).tolist()

    for seed in "0778":
        if not os.fork():
            os.environ["ROCARRAY_SHUFFLE"] = seed
            print(json.dumps(list(results())), flush=True)
            os._exit(0)
        os.wait()
"""


@pytest.mark.slow
@pytest.mark.parametrize(("arch", "wait"), [("gfx942", "__syncthreads()"), ("gfx1100", "")])
def test_shuffling_exposes_races_and_a_seed_repeats(arch, wait):
    code = f"\n    CODE = {RACES.replace('WAIT', wait)!r}{BY_SEED}"
    said = output(code, ROCARRAY_DEVICE=f"cpu:{arch}").stdout
    usual, first, again, other = map(json.loads, said.splitlines())
    assert (usual[1][:7], usual[2][:160]) == (list(range(7)), list(range(160)))
    assert first == again
    for ours, *others in zip(first, usual, other, strict=True):
        assert ours not in others
    for tickets, *_, own_tickets in (first, other):
        assert sorted(tickets[:-1]) == list(range(7 * 160)), "every thread runs, and once"
        assert sorted(np.ravel(own_tickets)) == list(range(256))
        assert tickets[:32] != sorted(tickets[:32]), "lanes"
        forwards = np.reshape(tickets[:-1], (7, 160))[::2]
        assert (forwards[:, :32].max(axis=1) > forwards[:, 128:].min(axis=1)).any(), "waves"


def check_the_sample(arch):
    """For half of the kernel families, the smallest case. The other chip takes the other half."""
    name, smallest = f"cpu:{arch}", smallest_cases(arch)
    families = sorted(smallest)[ARCHS.index(arch) :: 2]
    chosen = [Check("kernels", smallest[family]) for family in families]
    checks.load(name, [kernel for check in chosen for kernel in checks.kernels_of(name, check)])
    print(json.dumps([xp.Device(name).model, [checks.run(name, check) for check in chosen]]))


@pytest.mark.slow
@pytest.mark.parametrize("arch", ARCHS)
def test_a_sample_of_the_catalogue_is_clean_under_both(arch):
    code = f"from tests.backends.test_checking import check_the_sample; check_the_sample({arch!r})"
    model, errors = json.loads(output(code, ROCARRAY_SANITIZE=1, ROCARRAY_SHUFFLE=1).stdout)
    assert model.endswith("sanitized, shuffled by seed 1")
    assert len(errors) >= len(list(KERNELS.rglob("*.hip"))) // 2
    assert all(error <= 1 for error in errors), errors


@pytest.mark.parametrize(
    ("name", "read", "value"),
    [
        ("ROCARRAY_SANITIZE", checking.sanitizing, "yes"),
        *(("ROCARRAY_SHUFFLE", checking.shuffle_seed, each) for each in ("-1", "1.5", "9" * 19)),
    ],
)
def test_a_senseless_value_is_named(monkeypatch, name, read, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=f"{name} must be .* not '{value}'"):
        read.__wrapped__()
