"""Bytes to text."""

from charset_normalizer import from_bytes

from cytodist.errors import ReadError

WESTERN = ("utf_8", "cp1252", "latin_1")


def decode(data: bytes, encodings: tuple[str, ...] = (*WESTERN, "utf_16", "utf_16_le")) -> str:
    """Decode what instruments and spreadsheets write: UTF-8, UTF-16 or a Western single-byte encoding."""
    best = from_bytes(data, cp_isolation=list(encodings), threshold=100, preemptive_behaviour=False).best()
    if best is None:
        raise ReadError("Its text is in no known encoding. Save it as UTF-8.")
    return str(best).removeprefix("\ufeff")
