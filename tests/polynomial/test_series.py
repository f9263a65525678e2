"""Series with the lowest power first, against NumPy's."""

import pytest

from tests.lib.lines import assert_agrees, cases, on_rocarray

LINES = """
P.polyvander(m, 3); P.polyvander(i[0], 0); P.polycompanion(v); P.polycompanion(m[2, :3])
P.polyval(v, m); P.polyval(2, i); P.polyval(v, m, False); P.polyval([1, 2], z)
P.polyvalfromroots(v, m); P.polyvalfromroots(v, m, False); P.polyvalfromroots(2, v)
U.as_series([i[:2], z[0], 3]); U.as_series(m[:, :3], False); U.trimseq(m[2, :3]); U.trimseq(0 * i)
U.trimcoef(i, 1); U.trimcoef(v, 9)
"""


def spelled(code):
    return code.replace("P.", "np.polynomial.polynomial.").replace("U.", "np.polynomial.polyutils.")


@pytest.mark.parametrize("code", cases(LINES))
def test_a_function_is_numpys(code):
    assert_agrees(spelled(code), 1e-14, dispatched=False)


@pytest.mark.parametrize(
    "code",
    cases("P.polyvander(v, -1); P.polycompanion(i[:2]); U.as_series([v > 0]); U.trimcoef(m)"),
)
def test_bad_input_is_named(code):
    with pytest.raises(ValueError, match=r"^(poly\w+|as_series): "):
        on_rocarray(spelled(code))
