"""The protocols by which other libraries get at an array's memory, and we at theirs."""
