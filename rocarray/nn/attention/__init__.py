"""Attention, dense and paged. Import from its modules: `nn.attention` itself is the function."""
