"""Sizes past a limit, or past the memory, are refused before anything grows."""

import json
import re

from tests.support import run_python

ELEMENTS = "ValueError: .*more than 2\\*\\*63 - 1 elements"
NO_ROOM = "MemoryError: \\w+: .* has no room for"
#: `wide(*shape)` is one number broadcast to that shape.
REFUSED = {
    "xp.zeros((1,) * 65)": "ValueError: .*at most 64 axes",
    "x[(None,) * 10**4]": "ValueError: .*at most 64 axes",
    "xp.empty((N, N))": ELEMENTS,
    "xp.reshape(x[:0], (N, N, 0))": ELEMENTS,
    "wide(N, 1) + wide(1, N)": ELEMENTS,
    "wide(N, 1) @ wide(1, N)": ELEMENTS,
    "xp.fft.fftn(wide(2, 2), s=(N, N), axes=(0, 1))": ELEMENTS,
    "xp.linalg.svd(wide(N, 2))": ELEMENTS,
    "xp.array_split(x, N)": "ValueError: array_split: it gives at most 2\\*\\*24 arrays",
    "xp.unstack(wide(N))": "ValueError: unstack: it gives at most 2\\*\\*24 arrays",
    "xp.histogram(x, N)": "ValueError: histogram: there must be from 1 to 2147483646 bins",
    "nn.attention(wide(1, 1, 2**29 + 1, 8), *[wide(1, 1, 2, 8)] * 2)": "ValueError: attention:",
    "nn.conv2d(wide(1, 1, 2, 2), wide(1, 1, 1, 1), padding=N)": "ValueError: conv2d: padding",
    "nn.quantize(wide(2**28 + 1, 2), 'int4')": "ValueError: quantize: .*at most 2\\^28",
    "nn.quantize(wide(2**18, 2**18), 'int4')": "ValueError: quantize: .*2\\^35 in all",
    "xp.asarray(range(N))": NO_ROOM,
    "xp.zeros(N)": NO_ROOM,
    "xp.evaluate(wide(N) + 1)": NO_ROOM,
    "xp.sort(wide(N))": NO_ROOM,
    "xp.evaluate(xp.repeat(x, N))": NO_ROOM,
    "xp.pad(x, N, mode='reflect')": NO_ROOM,
    "xp.fft.fft(x, n=N)": NO_ROOM,
    "xp.linalg.inv(wide(2**20, 2**20))": NO_ROOM,
    "xp.linalg.svd(wide(N, 2), full_matrices=False)": NO_ROOM,
    "xp.random.default_rng(0).permutation(N)": NO_ROOM,
    "nn.softmax(wide(N))": NO_ROOM,
}


def test_each_is_refused_under_a_cap_on_memory_and_the_program_goes_on():
    script = f"""
        import json, os, resource, rocarray as xp
        from rocarray import nn
        N, x = 2**40, xp.asarray([1, 2, 3], dtype=xp.float32)
        wide = lambda *shape: xp.broadcast_to(x[0], shape)
        mapped = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**31,) * 2)
        errors = {{}}
        for call in {list(REFUSED)}:
            try:
                eval(call)
            except Exception as error:
                errors[call] = f"{{type(error).__name__}}: {{error}}"
        print(json.dumps([errors, float(xp.sum(x))]))
    """
    result = run_python(script, ROCARRAY_DEVICE="cpu")
    assert result.returncode == 0, result.stderr
    errors, total = json.loads(result.stdout)
    unexpected = {
        call: errors.get(call)
        for call, pattern in REFUSED.items()
        if not re.match(pattern, errors.get(call, ""))
    }
    assert (unexpected, total) == ({}, 6)
