"""Finds and changes the bytes of a record, by docs/internals/format.md."""

import base64
import ctypes
import struct

HEADER, OPERATIONS = 1, 3
SEAL = slice(16, 24)
ENTRY = struct.Struct("<IIIIQ")


def directory_entries(record):
    """Where each entry of the directory starts."""
    (count,) = struct.unpack_from("<I", record, 12)
    return range(SEAL.stop, SEAL.stop + ENTRY.size * count, ENTRY.size)


def find_section(record, wanted):
    """Where its entry starts, and where each of its items does."""
    for entry in directory_entries(record):
        kind, item_size, offset, size, _ = ENTRY.unpack_from(record, entry)
        if kind == wanted:
            return entry, range(offset, offset + size, item_size)
    raise AssertionError(f"the record has no section of kind {wanted}")


def operation_slots(record):
    """Where each slot of the ring starts."""
    return find_section(record, OPERATIONS)[1]


def checksum_of(data):
    """`mix_bytes` of common/hash.h."""
    mixed, mask = 0, 2**64 - 1
    words = (data[at : at + 8] for at in range(0, len(data) + 1, 8))
    for value in (len(data), *(int.from_bytes(word, "little") for word in words)):
        product = (mixed ^ value ^ 0x2545F4914F6CDD1D) * 0x9E3779B97F4A7C15 & mask
        mixed = (product ^ product >> 29) * 0xBF58476D1CE4E5B9 + (mixed >> 31) & mask
    return (mixed | 1).to_bytes(8, "little")


def rename_host(records, name):
    """Gives the records a name that no real host may have."""
    for path in records.rglob("*.rec"):
        record = bytearray(path.read_bytes())
        entry, header = find_section(record, HEADER)
        struct.pack_into("72s", record, header.start + 88, name)
        record[entry + 16 : entry + ENTRY.size] = checksum_of(record[header.start : header.stop])
        record[SEAL] = bytes(8)
        record[SEAL] = checksum_of(record[: directory_entries(record).stop])
        path.write_bytes(record)


def contents_of(bundle):
    """What a bundle of one pack expands to."""
    texts = (line.partition(b":")[2].rstrip(b"=") for line in bundle.read_bytes().splitlines())
    pack = b"".join(base64.b64decode(text + b"==")[24:] for text in texts)
    frame = pack.removeprefix(b"RANKPAK1")
    zstd = ctypes.CDLL("libzstd.so.1")
    room = ctypes.create_string_buffer(zstd.ZSTD_getFrameContentSize(frame, len(frame)))
    frame_size = zstd.ZSTD_findFrameCompressedSize(frame, len(frame))
    assert zstd.ZSTD_decompress(room, len(room), frame, frame_size) == len(room)
    return room.raw
