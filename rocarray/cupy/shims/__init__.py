"""What `import cupy` and `import cupyx` find in a new process; see `importing.SHIMS`."""
