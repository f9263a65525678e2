"""Weights in 8 and 4 bits, and Adam with 8-bit state."""
