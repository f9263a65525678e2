"""Each assertion passes for what NumPy's passes, and fails for the rest."""

import pytest

import rocarray as xp

NAMES = """assert_allclose assert_almost_equal assert_array_almost_equal assert_array_equal
assert_array_almost_equal_nulp assert_array_list_equal assert_array_max_ulp assert_equal"""


@pytest.mark.parametrize("name", NAMES.split())
def test_an_assertion_of_equality(name):
    check, x = getattr(xp.testing, name), xp.arange(3.0)
    check(x, x.get())
    with pytest.raises(AssertionError):
        check(x, x + 1e-3)


def test_options_containers_and_bfloat16():
    x = xp.arange(3.0)
    xp.testing.assert_allclose(x.astype(xp.bfloat16), x + 1e-3, atol=1e-2)
    xp.testing.assert_equal({"a": [x, x[1]]}, {"a": [[0, 1, 2], 1]})
    xp.testing.assert_approx_equal(x[1], 1.001, 2)
    xp.testing.assert_array_less(x, 3)
    with pytest.raises(AssertionError, match="mine"):
        xp.testing.assert_array_less(x, 2, err_msg="mine")
    with pytest.raises(AssertionError, match="differ in length"):
        xp.testing.assert_array_list_equal([x], [x, x])
