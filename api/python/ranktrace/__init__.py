"""Label steps, print a caught exception with its native frames, and load a report.

A job needs none of this to be traced, and runs the same where ranktrace is not loaded.
"""

from ranktrace._rank import format_exception, is_recording, print_exception, step
from ranktrace._report import Location, Rank, Report, ReportError, Verdict, load_report

__all__ = [
    "Location",
    "Rank",
    "Report",
    "ReportError",
    "Verdict",
    "format_exception",
    "is_recording",
    "load_report",
    "print_exception",
    "step",
]
