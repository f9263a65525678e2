"""The variables that a jitted function may assign and never reads.

They are not in a signature's key. But a recording misses an assignment of the value that the
variable already held, so it serves other values only once that doubt is settled.
"""

from __future__ import annotations

from rocarray.transforms.signature import Signature, Variable


class Unread:
    """What one recording knows of them."""

    def __init__(
        self, signature: Signature, assigned: set[Variable], earlier: Unread | None
    ) -> None:
        #: The variables that the function is known to assign, and those that it is known not to.
        self.assigned = assigned
        self._unassigned: set[Variable] = set()
        if earlier:  # one that kept two different values is not assigned
            now, then = earlier._in_doubt(signature), earlier._held
            differing = {each for each in now | then if now.get(each) != then.get(each)}
            self._unassigned = earlier._unassigned | differing
        self._held: dict[Variable, object] = self._in_doubt(signature)

    def _in_doubt(self, signature: Signature) -> dict[Variable, object]:
        return {
            variable: signature.likeness(value)
            for variable, value in signature.unread.items()
            if variable not in self.assigned and variable not in self._unassigned
        }

    def suit(self, signature: Signature) -> bool:
        """Whether those in doubt hold what they held in the recording."""
        return not (signature.unread or self._held) or self._in_doubt(signature) == self._held
