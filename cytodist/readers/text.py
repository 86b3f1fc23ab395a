"""Bytes to text."""

from charset_normalizer import from_bytes

from cytodist.errors import ReadError


def decode(data: bytes) -> str:
    """Decode what instruments and spreadsheets write: UTF-8, UTF-16 or a Western single-byte encoding."""
    encodings = ["utf_8", "utf_16", "utf_16_le", "cp1252", "latin_1"]
    best = from_bytes(data, cp_isolation=encodings, threshold=100, preemptive_behaviour=False).best()
    if best is None:
        raise ReadError("Its text is in no known encoding. Save it as UTF-8.")
    return str(best).removeprefix("\ufeff")
