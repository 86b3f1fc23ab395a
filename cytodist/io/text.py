"""Decode text whose encoding is not stated."""

from bs4 import UnicodeDammit

# Latin-1 comes last because it accepts the five bytes that Windows-1252 leaves undefined. One of these encodings
# therefore always works, and UnicodeDammit never has to guess another.
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]


def decode(data: bytes) -> str:
    """Decode text as its byte-order mark says, or else as UTF-8, or else as Windows-1252."""
    return UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup or ""
