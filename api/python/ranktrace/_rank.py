"""What a running rank can call. The preloaded library puts the modules used here in place."""

from __future__ import annotations

import operator
import sys
import traceback
from typing import SupportsIndex, TextIO

_NATIVE = "_ranktrace_native"


def is_recording() -> bool:
    """Whether this process is being recorded as a rank."""
    native = sys.modules.get(_NATIVE)
    return native is not None and bool(native.has_record(False))


def step(number: SupportsIndex) -> None:
    """Say that this rank now begins a step, so that a verdict can end with "in step 4,812"."""
    value = operator.index(number)
    if not -(2**63) <= value < 2**63:
        raise OverflowError("a step's number must fit in 64 bits")
    native = sys.modules.get(_NATIVE)
    if native is not None:
        native.label_step(value)


def format_exception(error: BaseException | None = None) -> str:
    """Return an exception's Python and C++ frames as lines that start with the rank.

    The default is the exception that is being handled. Where ranktrace cannot give the native
    frames, the result is Python's own traceback. The job's verdict stays as it is.
    """
    if error is None:
        error = sys.exc_info()[1]
        if error is None:
            raise ValueError("no exception is being handled; pass one, or call this under except")
    if not isinstance(error, BaseException):
        raise TypeError(f"expected an exception, not {type(error).__name__}")
    native = sys.modules.get(_NATIVE)
    text = "" if native is None else native.load("_ranktrace_exceptions").describe(error)
    return text or "".join(traceback.format_exception(error))


def print_exception(error: BaseException | None = None, *, file: TextIO | None = None) -> None:
    """Write `format_exception(error)` to `file`, by default stderr."""
    stream = sys.stderr if file is None else file
    # A pipe keeps one line in one piece, but not a whole report.
    for line in format_exception(error).splitlines(keepends=True):
        stream.write(line)
        stream.flush()
