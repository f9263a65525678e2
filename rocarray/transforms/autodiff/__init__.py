"""Reverse-mode differentiation: the trace that `bind` feeds, and the pass back along it."""
