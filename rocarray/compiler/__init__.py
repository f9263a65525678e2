"""From an expression and its operands' layouts to kernel source and a launch."""
