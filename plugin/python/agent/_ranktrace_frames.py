"""A frame as the record stores it, and frames parsed from a formatted traceback."""

from __future__ import annotations

import linecache
import re

# As in record/format.h.
GENERATED = 2
APPROXIMATE = 4

_ENTRY = re.compile(r'^ *File "(.*)", line (\d+), in (.*)\n?((?:    .*\n?)*)', re.MULTILINE)
_CARETS = re.compile(r"( *)([~^]+)")


class Frame:
    def __init__(self, file: str, function: str, line: int) -> None:
        self.file = file
        self.function = function
        self.context_manager = ""
        self.line = self.end_line = line
        self.column = self.end_column = -1
        self.flags = 0
        self.inline_depth = 0

    def set_position(
        self, line: int | None, end_line: int | None, column: int | None, end_column: int | None
    ) -> None:
        """Columns count UTF-8 bytes."""
        if line == self.line and not (end_line is None or column is None or end_column is None):
            self.end_line, self.column, self.end_column = end_line, column, end_column


def parse(text: str) -> list[Frame]:
    """The frames in `traceback`'s format, outermost first."""
    frames = []
    for file, line, function, excerpt in _ENTRY.findall(text):
        frames.append(Frame(file, function, int(line)))
        _take_carets(frames[-1], excerpt.splitlines())
    return frames


def _take_carets(frame: Frame, excerpt: list[str]) -> None:
    """Carets under a stripped, single line become columns of the file's own line."""
    if len(excerpt) != 2 or not (carets := _CARETS.fullmatch(excerpt[1].rstrip())):
        return
    source, quoted = linecache.getline(frame.file, frame.line), excerpt[0]
    # Carets are placed by width, which equals the index for ASCII alone.
    if source.strip() != quoted.strip() or not source.isascii():
        return
    shift = (len(source) - len(source.lstrip())) - (len(quoted) - len(quoted.lstrip()))
    frame.set_position(frame.line, frame.line, carets.start(2) + shift, carets.end(2) + shift)
