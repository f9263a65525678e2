"""What the host has waited to learn about an array, such as a mask's count, until it is written."""

from __future__ import annotations

from typing import Any

from rocarray.runtime.blocks import Buffer
from rocarray.runtime.device import Device

_MOST = 16
#: The key of the number of graph launches that came before the facts.
_REPLAYS = None


def facts_of(device: Device, buffer: Buffer) -> dict[Any, Any]:
    """The facts about a buffer, to read and to add to. A write takes them away from it.

    None are kept for memory that another library may write. Nor are any used in a capture, since
    the graph will run on other values.
    """
    is_exposed = buffer.notes is not None and buffer.notes.is_exposed
    if is_exposed or device.pool.current.queue.capture is not None:
        return {}
    facts: dict[Any, Any] | None = getattr(buffer, "facts", None)
    if facts is None or facts[_REPLAYS] != device.replays or len(facts) > _MOST:
        facts = buffer.facts = {_REPLAYS: device.replays}
    return facts
