"""Ctrl-C at a chosen moment."""

import gc
import itertools
import sys


def interrupted(work, moment, at="opcode"):
    """Whether `work` got to its event number `moment`, where KeyboardInterrupt is raised."""
    count = itertools.count()

    def trace(frame, event, _):
        frame.f_trace_opcodes = True
        if event == at and next(count) == moment:
            raise KeyboardInterrupt
        return trace

    previous = sys.gettrace()
    sys._getframe().f_trace_opcodes = True  # Python 3.12 looks for one before settrace
    gc.disable()  # an interrupt would be lost in a collector's callback
    try:
        sys.settrace(trace)
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
        gc.enable()
    return False
