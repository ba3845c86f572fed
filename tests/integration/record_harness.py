"""Finds the bytes of a record's operations, by docs/record-format.md."""

import struct

OPERATIONS = 3


def operation_slots(record):
    """Where each slot of the ring starts."""
    (count,) = struct.unpack_from("<I", record, 12)
    for kind, item_size, offset, size, _ in struct.iter_unpack("<IIIIQ", record[24:][: 24 * count]):
        if kind == OPERATIONS:
            return range(offset, offset + size, item_size)
    raise AssertionError("the record has no operations")
