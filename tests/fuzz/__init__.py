"""Fuzzing of the parsers that rocarray has: `python -m tests.fuzz`.

A target is a function of a `random.Random`. It makes one input, and fails if rocarray does anything
but give the right result or refuse with a message of its own.
"""
