"""Small damage to text, bytes and JSON."""

import copy
import math

ODD_CHARACTERS = "\0\n\t \"'\\<>&%{}()[],.:;-+*/#_09aZé٤²\u212a\ud800"
NUMBERS = (0, 1, 2, 3, 7, 8, 9, 16, 31, 32, 64, 128, 255, 256, 2**16, 2**28, 2**31, 2**32)
NUMBERS += (2**35, 2**62, 2**63 - 1, 2**63, 2**64 - 1)
VALUES = (*NUMBERS, -1, -128, 10**30, 10**400, 0.5, 64.0, 1e39, math.inf, math.nan)
VALUES += (None, True, False, [], {}, [[]], [0], [0, 0], [0, 2**28], [1] * 70, {"names": 1})
VALUES += ("", "a", "64", "x" * 5000, "\0", "\ud800", "f4,(2", "2f4", "O", "../x", "/", "é")
VALUES += ("float16", "bfloat16", "float64", "int8", "complex64", "nf4", "int4", "int4_sparse")
VALUES += ("q4_k", "blockwise", "gptq", "awq", "gptq_v2", "order", "zeros", "nested_table")


def damaged_text(rng, text, alphabet=ODD_CHARACTERS):
    """With a character or two added, dropped or replaced."""
    for _ in range(rng.randint(1, 2)):
        at = rng.randint(0, len(text))
        text = (
            text[:at] + rng.choice(["", *rng.sample(alphabet, 2)]) + text[at + rng.randint(0, 1) :]
        )
    return text


def damaged_bytes(rng, data, start=0, end=None):
    """Cut short, or with a bit flipped or a number written somewhere in [start, end)."""
    at, how = rng.randrange(start, end or len(data)), rng.random()
    if how < 0.05:
        return data[:at]
    if how < 0.4:
        new = bytes([data[at] ^ 1 << rng.randrange(8)])
    else:
        new = rng.choice(NUMBERS).to_bytes(8, "little")[: rng.choice((1, 4, 8))]
    return data[:at] + new + data[at + len(new) :]


def damaged_json(rng, value):
    """A copy with one member, at any depth, dropped or replaced."""
    if not isinstance(value, (dict, list)) or not value or rng.random() < 0.05:
        return rng.choice(VALUES)
    value = copy.copy(value)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = damaged_json(rng, value[key])
    return value
