"""SGD and AdamW, with floats or 8-bit codes as their state, and the clipping of gradients."""
