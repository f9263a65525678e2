"""Other libraries, unmodified, on rocarray's arrays."""
