"""`einsum` must accept what NumPy's does, with the same result, and refuse the rest."""

import numpy as np

import rocarray as xp
from tests.fuzz.mutations import ODD_CHARACTERS, damaged_json, damaged_text
from tests.support import assert_same

LETTERS = "abzAZ"


def _labels(rng, most):
    labels = rng.choices(LETTERS, k=rng.randint(0, most))
    if rng.random() < 0.3:
        labels.insert(rng.randint(0, len(labels)), "...")
    return labels


def _operand(rng, labels, sizes, hidden):
    shape = []
    for label in labels:
        shape += hidden[rng.randint(0, 2) :] if label == "..." else [sizes[label]]
    shape = [rng.choice((0, 1, 1, 1, 2)) if rng.random() < 0.07 else size for size in shape]
    return np.random.default_rng(rng.getrandbits(32)).integers(1, 9, shape).astype(float)


def _as_numbers(rng, labels):
    order = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
    numbers = [... if label == "..." else order.index(label) for label in labels]
    return [*numbers, rng.choice((-1, 52, ..., 1.0, "a", None))] if rng.random() < 0.05 else numbers


def _arguments(rng):
    sizes = {label: rng.choice((0, 1, 2, 2, 2, 3, 3, 3)) for label in LETTERS}
    hidden = [rng.randint(1, 3), rng.randint(1, 3)]
    parts = [_labels(rng, 3) for _ in range(rng.randint(1, 4))]
    hosts = [_operand(rng, part, sizes, hidden) for part in parts]
    used = sorted({label for part in parts for label in part})
    kept = [label for label in used if rng.random() < (0.9 if label == "..." else 0.5)]
    outputs = rng.choice([[], [rng.sample(kept, len(kept))], [kept], [_labels(rng, 2)]])
    if rng.random() < 0.2:
        pairs = ((host, _as_numbers(rng, part)) for host, part in zip(hosts, parts, strict=True))
        return [*(each for pair in pairs for each in pair), *(_as_numbers(rng, o) for o in outputs)]
    text = "->".join([",".join(map("".join, parts)), *map("".join, outputs)])
    if rng.random() < 0.4:
        text = damaged_text(rng, text, rng.choice((" .,->ab", ODD_CHARACTERS.strip("\0"))))
    return [text, *hosts]


def subscripts(rng):
    given = _arguments(rng)
    ours = [xp.asarray(each) if isinstance(each, np.ndarray) else each for each in given]
    shown = [getattr(each, "shape", each) for each in given]
    try:  # whether NumPy takes a space inside an arrow depends on its `optimize`
        expected = np.einsum(*(x.replace(" ", "") if isinstance(x, str) else x for x in given))
    except (ValueError, TypeError):
        expected = None
    optimize, is_sound = rng.choice((True, False, "greedy", "optimal")), True
    if expected is not None and rng.random() < 0.2:
        count = sum(isinstance(each, np.ndarray) for each in given)
        steps = [rng.sample(range(left), 2) for left in range(count, 1, -1)] or [[0]]
        is_sound = rng.random() < 0.5
        optimize = (
            ["einsum_path", *steps] if is_sound else damaged_json(rng, ["einsum_path", *steps])
        )
    try:
        result = xp.einsum(*ours, optimize=optimize)
    except (ValueError, TypeError) as error:
        message = str(error)
        assert message.startswith("einsum: "), (shown, optimize)
        assert expected is None or not is_sound, f"NumPy takes {shown}"
        return False
    assert expected is not None, f"NumPy refuses {shown}"
    assert_same(result, expected)
    return True
