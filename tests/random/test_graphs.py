"""Draws in a graph, against a twin of the generator that draws at once."""

import pytest

import rocarray as xp
from tests.support import assert_same


def draws(rng):
    scratch = xp.ones(2, xp.int64) + 1  # freed memory of the graph, for later arrays to take
    del scratch
    return rng.random(5), rng.integers(0, 1000, 7), rng.normal(1.0, 2.0, (3, 3)), rng.random()


def assert_all_same(results, expected):
    for got, wanted in zip(results, expected, strict=True):
        assert_same(got, wanted.get())


def test_launches_and_eager_draws_stay_in_sequence(device):
    rng, twin = xp.random.default_rng(3), xp.random.default_rng(3)
    assert_all_same(draws(rng), draws(twin))
    with xp.Graph() as graph:
        results = draws(rng)
    assert_same(rng.random(3), twin.random(3).get())
    for _ in range(3):
        graph.launch()
        assert_all_same(results, draws(twin))
        assert_same(rng.random(3), twin.random(3).get())


def test_two_generators_in_two_graphs_on_another_stream(device):
    first, second, first_twin, second_twin = map(xp.random.default_rng, (1, 2, 1, 2))
    with xp.Graph() as both:
        results = first.random(5), second.random(9), first.random(2)
    with xp.Graph() as one:
        result = second.random(4)
    stream = xp.Stream()
    for graph in (both, one, both):
        graph.launch(stream)
    stream.synchronize()
    first_twin.random(5), second_twin.random(9), first_twin.random(2)
    assert_same(result, second_twin.random(4).get())
    assert_all_same(results, (first_twin.random(5), second_twin.random(9), first_twin.random(2)))


def test_a_graph_follows_the_shared_seed(device):
    with xp.Graph() as graph:
        result = xp.random.rand(5)
    for seed in (7, 8, 7):
        xp.random.seed(seed)
        graph.launch()
        assert_same(result, xp.random.default_rng(seed).random(5).get())
    with pytest.raises(RuntimeError, match=r"seed: .* before the capture"), xp.Graph():
        xp.random.seed(1)


def test_generators_that_are_made_in_the_capture(device):
    with xp.Graph() as graph:
        kept = xp.random.default_rng(5)
        results = [rng.random(5) for rng in (kept, *map(xp.random.default_rng, (5, None)))]
    twin, unseeded = xp.random.default_rng(5), set()
    for _ in range(2):
        graph.launch()
        assert_all_same(results[:2], (twin.random(5), xp.random.default_rng(5).random(5)))
        unseeded.update(results[2].tolist())
    assert len(unseeded) == 10


def test_a_failed_capture_takes_no_draws(device):
    rng = xp.random.default_rng(3)
    with pytest.raises(RuntimeError, match="host to wait"), xp.Graph():
        rng.random(5).get()
    assert_same(rng.random(5), xp.random.default_rng(3).random(5).get())


def variates(rng, rates):
    return (
        rng.gamma(0.5, size=7),
        rng.poisson(3.0, 1 << 16),
        rng.poisson(rates),
        rng.binomial(100, 0.4),
        rng.normal(rates, rates),
        rng.dirichlet(rates),
    )


@pytest.mark.slow
def test_distributions_advance_in_a_graph_and_read_their_parameters_anew(device):
    rng, twin, rates = xp.random.default_rng(3), xp.random.default_rng(3), xp.asarray([1.0, 50.0])
    with xp.Graph() as graph:
        results = variates(rng, rates)
    for _ in range(2):
        rates *= 3
        graph.launch()
        assert_all_same(results, variates(twin, rates))


@pytest.mark.slow
def test_distributions_advance_under_jit(device):
    def draws(rng, rates):
        normals = rng.multivariate_normal([0, 1], [[2, 1], [1, 2]], 3)
        return *variates(rng, rates), rng.multinomial(9, [0.5, 0.5]), normals

    rng, twin, jitted = xp.random.default_rng(3), xp.random.default_rng(3), xp.jit(draws)
    for step in range(1, 5):
        rates = xp.asarray([1.0, 50.0]) * step
        assert_all_same(jitted(rng, rates), draws(twin, rates))


def test_a_bad_parameter_in_a_replay_raises_at_the_next_wait(device):
    rng = xp.random.default_rng(3)
    jitted = xp.jit(lambda rates: rng.poisson(rates))
    for _ in range(2):
        assert jitted(xp.zeros(2)).tolist() == [0, 0]
        with pytest.raises(ValueError, match="poisson, in a graph: lam must be"):
            jitted(xp.asarray([1.0, xp.nan])).get()
