"""A real signal at a chosen moment of a call."""

import _thread
import dis
import gc
import signal
import sys

#: Python looks for signals during these, and when a function starts.
CHECKS = {code for name, code in dis.opmap.items() if "CALL" in name or "BACKWARD" in name}


class Alarm(TimeoutError, ValueError, TypeError, KeyError, IndexError, OverflowError, RuntimeError):
    """Every `except` in the library that could catch a handler's exception catches this one."""


def _handler(_number, _frame):
    raise Alarm


def interrupt_at(moment, action):
    """Run `action`, with a signal at that one of its checks. Returns whether it has so many."""
    assert moment < 5000, "each interruption makes the action longer"
    left, tracer, place = moment + 1, sys.gettrace(), None

    def trace(frame, event, _argument):
        nonlocal left, place
        frame.f_trace_opcodes, frame.f_trace_lines = True, False
        if event == "call" or (event == "opcode" and frame.f_code.co_code[frame.f_lasti] in CHECKS):
            left -= 1
            if not left:
                sys.settrace(None)
                place = frame.f_code.co_filename, frame.f_lineno
                # With no call after this, the handler runs in the code that is being traced.
                return [*map(_thread.interrupt_main, [signal.SIGUSR1])][0]  # noqa: RUF015
        return trace

    sys._getframe().f_trace_opcodes = True
    previous = signal.signal(signal.SIGUSR1, _handler)
    gc.disable()  # other tests' garbage may have destructors, which would swallow the exception
    try:
        sys.settrace(trace)
        action()
        sys.settrace(tracer)
    except Alarm:
        sys.settrace(tracer)
        return True
    finally:
        gc.enable()
        signal.signal(signal.SIGUSR1, previous)
    assert left > 0, f"the exception of moment {moment} was lost, at {place}"
    return False
