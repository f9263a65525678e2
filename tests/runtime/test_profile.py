"""`profile`, `evaluate` and `synchronize`."""

import numpy as np
import pytest

import rocarray as xp


def test_launches_and_transfers_with_their_bytes(device):
    with xp.profile() as profile:
        x = xp.asarray(np.ones((50, 20), np.float32))
        (x + x[0]).get()
    assert [(each.name, each.bytes) for each in profile.launches] == [("add_f32", 8080)]
    transfers = [(each.name, each.bytes) for each in profile.transfers]
    assert transfers == [("host to device", 4000), ("device to host", 4000)]
    assert profile.launches[0].seconds > 0
    assert "add_f32" in str(profile)
    assert ">add_f32</td>" in profile._repr_html_()


def test_profiles_nest_and_end_with_their_block(device):
    x = xp.ones(4)
    with xp.profile() as outer:
        xp.evaluate(x + x)
        with xp.profile() as inner:
            xp.evaluate(x * x)
    xp.evaluate(x - x)
    xp.synchronize()
    assert [each.name for each in outer.launches] == ["add_f64", "multiply_f64"]
    assert inner.launches == outer.launches[1:]


def test_operations_make_no_round_trip_to_the_host(device):
    x = xp.ones((60, 60))
    with xp.profile() as profile:
        y = xp.where(x > 0, xp.exp(x @ x.T), 2.0) / xp.std(x + xp.arange(60), axis=0)
        y[0] = xp.argmax(y, axis=1)
        xp.evaluate(y)
    assert profile.launches
    assert not profile.transfers


def test_evaluate_takes_arrays():
    with pytest.raises(TypeError, match=r"evaluate: .* not list"):
        xp.evaluate([xp.empty(1)])
