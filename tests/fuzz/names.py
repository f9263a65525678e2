"""A device's name must open just the device that it spells, or be refused."""

import string

import rocarray as xp
from tests.fuzz.mutations import ODD_CHARACTERS, damaged_text

NAMES = ("cpu", "cpu:0", "cpu:gfx942", "cpu:gfx90a", "cpu:gfx1100", "hip", "hip:77", "cuda:088")


def _meaning(name):
    """The device that `name` spells, or None."""
    kind, colon, rest = name.partition(":")
    if kind in ("hip", "cuda"):
        is_number = rest and set(rest) <= set(string.digits)
        return f"{kind}:{int(rest or 0)}" if is_number or not colon else None
    if name in ("cpu", "cpu:0"):
        return "cpu"
    chip = name.removeprefix("cpu:gfx")
    if chip == name or (len(chip), chip[:1]) not in [(4, "1"), *((3, n) for n in "6789")]:
        return None
    return name if set(chip[:-1]) <= set(string.digits) and chip[-1] in "0123456789abcdef" else None


def device(rng):
    name = rng.choice(NAMES)
    name = (
        damaged_text(rng, name, rng.choice((ODD_CHARACTERS, "019af:٤")))
        if rng.random() < 0.9
        else name
    )
    meant = _meaning(name)
    try:
        opened = xp.Device(name)
    except ValueError as error:
        message = str(error)
        assert meant is None, name
        assert repr(name) in message or repr(name.removeprefix("cpu:")) in message
        return False
    except xp.DeviceUnavailableError as error:
        message = str(error)
        assert message.startswith(f"device {meant} cannot be used"), name
        return True
    assert opened.name == meant, name
    return True
