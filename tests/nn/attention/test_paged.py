"""The paged cache and its plain twins, against PyTorch in float64."""

import math

import numpy as np
import pytest
import torch
from torch.nn import functional

import rocarray as xp
from rocarray import nn
from tests.nn.attention import plain_paged
from tests.support import assert_close, assert_same, exact, random_array


def problem(lengths, heads=6, kv_heads=2, dim=16, page_size=5, dtype=xp.float32):
    """Host arguments, and each sequence's keys and values. What is unused is NaN, or page -1."""
    columns = max(lengths) // page_size + 2
    free = iter(np.random.default_rng(0).permutation(len(lengths) * columns))
    caches = np.full((2, len(lengths) * columns, page_size, kv_heads, dim), np.nan, dtype)
    table = np.full((len(lengths), columns), -1, np.int32)
    sequences = [random_array((2, n, kv_heads, dim), dtype, b) for b, n in enumerate(lengths)]
    for row, sequence in zip(table, sequences, strict=True):
        for token in range(sequence.shape[1]):
            if token % page_size == 0:
                row[token // page_size] = next(free)
            caches[:, row[token // page_size], token % page_size] = sequence[:, token]
    q = random_array((len(lengths), heads, dim), dtype, 99)
    return [q, *caches, table, np.array(lengths, np.int32)], sequences


def expected(q, sequences, scale=None):
    out = np.zeros(q.shape)
    for b, sequence in enumerate(sequences):
        if sequence.size:
            k, v = torch.from_numpy(exact(sequence)).transpose(1, 2)
            query = torch.from_numpy(exact(q[b]))[:, None]
            out[b] = functional.scaled_dot_product_attention(
                query, k, v, scale=scale, enable_gqa=True
            )[:, 0].numpy()
    return out


def check(module, lengths, scale=None, **options):
    hosts, sequences = problem(lengths, **options)
    result = module.paged_attention(*map(xp.asarray, hosts), scale=scale)
    dtype = hosts[0].dtype
    ulps = 0.51 if dtype.itemsize == 2 else 16
    assert_close(result, expected(hosts[0], sequences, scale), dtype, ulps, scale=1)


def test_sequences_of_any_length(device):
    check(nn, [0, 1, 5, 6, 64, 200], scale=0.4)


def test_a_group_of_heads_that_four_does_not_divide(device):
    check(nn, [17, 3], heads=14, dim=40, page_size=16, dtype=xp.bfloat16)


def test_halves_on_tiles_with_more_heads_than_a_tile_has_rows(device):
    check(nn, [0, 1, 150], heads=36, dim=40, dtype=xp.bfloat16)


def test_the_plain_twin():
    with xp.Device("cpu"):
        check(plain_paged, [0, 1, 12])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cpu", "cpu:gfx942", "cpu:gfx1100", "cpu:gfx1201"])
def test_any_head_size(name):
    with xp.Device(name):
        sizes = (1, xp.float64), (7, xp.float16), (128, xp.float16), (257, xp.float32)
        for dim, dtype in (*sizes, (512, xp.bfloat16)):
            check(nn, [2, 130], heads=3, kv_heads=1, dim=dim, page_size=1, dtype=dtype)


def test_caches_with_any_strides_and_int64_tables(device):
    (q, k, v, table, lengths), sequences = problem([9, 4])
    transposed = xp.asarray(np.ascontiguousarray(k.T))
    k_cache, v_cache = xp.permute_dims(transposed, (3, 2, 1, 0)), xp.asarray(v[::-1].copy())[::-1]
    result = nn.paged_attention(q, k_cache, v_cache, table.tolist(), lengths.tolist())
    assert_close(result, expected(q, sequences), xp.float32, 16, scale=1)


def test_appending_builds_the_cache(device):
    (_, k, v, table, _), sequences = problem([13, 13])
    for module in (nn, plain_paged) if device.name == "cpu" else (nn,):
        caches = xp.asarray(np.full((2, *k.shape), np.nan, np.float32))
        new_k, new_v = xp.asarray(np.stack(sequences).transpose(1, 0, 3, 2, 4).copy())
        for first, tokens in [(0, np.s_[:7]), (7, 7), (8, np.s_[8:])]:
            lengths = xp.asarray(np.int32([first, first]))
            new = new_k[:, :, tokens], new_v[:, :, tokens]
            module.append_to_pages(*new, caches[0], caches[1], xp.asarray(table), lengths)
        assert_same(caches, np.stack([k, v]))


def test_appending_what_lies_in_the_cache_and_deferred_readers(device):
    host = random_array((1, 6, 1, 4), xp.float32)
    k_cache, v_cache = xp.asarray(host), xp.asarray(host)
    with xp.fusion.mode("always"):
        before = k_cache * 2
        new = xp.permute_dims(k_cache[:, :5], (0, 2, 1, 3))
        nn.append_to_pages(new, new, k_cache, v_cache, np.int32([[0]]), np.int32([1]))
    assert_same(before, host * 2)
    for cache in (k_cache, v_cache):
        assert_same(cache, host[:, [0, 0, 1, 2, 3, 4]])


@pytest.mark.parametrize(
    ("page", "length", "message"),
    [
        (6, 7, "index 6 is out of bounds for axis 0 with size 6"),
        (-1, 7, "index -1 is out of bounds for axis 0"),
        (2**31 - 1, 7, "index 2147483647 is out of bounds for axis 0"),
        (0, 16, "is out of bounds for axis 1 with size 15"),
        (0, -2, "index -2 is out of bounds for axis 1"),
    ],
)
def test_a_bad_page_or_length_is_an_error_and_changes_nothing(device, page, length, message):
    (q, k, v, table, lengths), _ = problem([3, 7])
    table[1, 1], lengths[1] = page, length
    caches = xp.asarray(k), xp.asarray(v)
    with pytest.raises(IndexError, match=f"paged_attention.*{message}"):
        nn.paged_attention(q, *caches, table, lengths)
    with pytest.raises(IndexError, match=f"append_to_pages.*{message}"):
        nn.append_to_pages(q[:, :2], q[:, :2], *caches, table, lengths)
    assert_same(caches[0], k)
    assert_same(caches[1], v)


def test_a_graph_on_tiles_passes_over_a_bad_page(device):
    hosts, _ = problem([3, 7], dim=40, dtype=xp.bfloat16)
    hosts[3][1, 1] = 2**31 - 1
    arrays = list(map(xp.asarray, hosts))
    with xp.Graph() as graph:
        nn.paged_attention(*arrays)
    graph.launch()
    with pytest.raises(IndexError, match="in a graph: index 2147483647 is out of bounds"):
        xp.synchronize()


def test_a_graph_decodes_and_reports_a_bad_page_at_the_next_synchronization(device):
    hosts, (sequence,) = problem([7])
    q, k_cache, v_cache, table, _ = map(xp.asarray, hosts)
    k_cache[...] = v_cache[...] = math.nan
    new, lengths = xp.zeros((2, 1, 2, 16), dtype=xp.float32), xp.zeros(1, dtype=xp.int32)
    with xp.Graph() as graph:
        nn.append_to_pages(new[0], new[1], k_cache, v_cache, table, lengths)
        lengths += 1
        out = nn.paged_attention(q, k_cache, v_cache, table, lengths)
    for token in range(6):
        new[...] = sequence[:, token, None]
        graph.launch()
        assert_close(out, expected(hosts[0], [sequence[:, : token + 1]]), xp.float32, 16, scale=1)
    table[0, 0] = 1000
    graph.launch()
    with pytest.raises(IndexError, match="in a graph: index 1000 is out of bounds"):
        xp.synchronize()


@pytest.mark.parametrize(
    ("place", "change", "error", "message"),
    [
        (0, lambda q: q[:, :5], ValueError, "heads a multiple of kv_heads"),
        (0, lambda q: q[..., :8], ValueError, "dim must be the same"),
        (0, lambda q: q[0], ValueError, r"must be \(batch, heads, dim\)"),
        (1, exact, TypeError, "q is float32, k_cache is float64"),
        (2, lambda v: v[1:], ValueError, r"both must be \(pages, page_size, kv_heads, dim\)"),
        (3, lambda table: table * 1.0, TypeError, "block_table is float64, and must be int32"),
        (4, lambda lengths: lengths[:1], ValueError, "for a batch of 2"),
    ],
)
def test_bad_arguments(place, change, error, message):
    hosts, _ = problem([3, 7])
    hosts[place] = change(hosts[place])
    with pytest.raises(error, match=message):
        nn.paged_attention(*hosts)


def test_bad_arguments_for_appending():
    (q, k, v, *places), _ = problem([3, 7])
    with pytest.raises(TypeError, match="written in place"):
        nn.append_to_pages(q, q, k, v, *places)
    with pytest.raises(ValueError, match=r"\(batch, kv_heads, new tokens, dim\)"):
        nn.append_to_pages(q, q, xp.asarray(k), xp.asarray(v), *places)
