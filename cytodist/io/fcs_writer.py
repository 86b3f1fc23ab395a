"""Write an FCS file."""

from collections.abc import Mapping

from cytodist.numeric.arrays import Floats

DELIMITER = "\f"
HEADER_BYTES = 58
MAX_HEADER_OFFSET = 10**8 - 1


def _text(fields: Mapping[str, object]) -> bytes:
    """No keyword or value may be empty, and a delimiter inside one cannot be escaped at its start or its end."""
    words = (str(word).replace(DELIMITER, " ") or " " for pair in fields.items() for word in pair)
    return "".join(word + DELIMITER for word in words).encode()


def fcs_bytes(
    events: Floats, channels: Mapping[str, str], keywords: Mapping[str, str], *, as_doubles: bool = False
) -> bytes:
    """Return an FCS 3.1 file. `channels` maps each channel's name to its marker, which may be empty."""
    data = events.astype("<f8" if as_doubles else "<f4", order="C")
    fields: dict[str, object] = {"$BYTEORD": "1,2,3,4", "$DATATYPE": "D" if as_doubles else "F", "$MODE": "L"}
    fields |= {"$PAR": len(channels), "$TOT": len(events)}
    fields |= dict.fromkeys(("$NEXTDATA", "$BEGINANALYSIS", "$ENDANALYSIS", "$BEGINSTEXT", "$ENDSTEXT"), 0)
    for n, (name, marker) in enumerate(channels.items(), 1):
        fields |= {f"$P{n}N": name, f"$P{n}B": 8 * data.itemsize, f"$P{n}E": "0,0", f"$P{n}R": 262144}
        fields |= {f"$P{n}S": marker} if marker else {}

    def text_with(start: int, end: int) -> bytes:
        return DELIMITER.encode() + _text(
            {**fields, **keywords, "$BEGINDATA": f"{start:012}", "$ENDDATA": f"{end:012}"}
        )

    start = HEADER_BYTES + len(text_with(0, 0))
    end = start + data.nbytes - 1
    offsets = (HEADER_BYTES, start - 1, *((start, end) if end <= MAX_HEADER_OFFSET else (0, 0)), 0, 0)
    header = "FCS3.1    " + "".join(f"{offset:8}" for offset in offsets)
    return b"".join([header.encode(), text_with(start, end), data.tobytes()])
