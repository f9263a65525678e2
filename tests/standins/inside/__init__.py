"""Tests that run in a process over the stand-ins, one process for each file.

tests/backends/test_standins.py and tests/backends/test_hip_backend.py start them. By hand:

    python -m tests.standins -m pytest tests/standins/inside/runtime.py
"""
