"""Write prepared events as a zip archive with an FCS file for each sample."""

import math
import re
import zipfile
from collections.abc import Sequence
from itertools import groupby
from typing import BinaryIO

import numpy as np

from cytodist.export.events import PreparedEvents
from cytodist.io.fcs_writer import fcs_bytes

MAX_NAME_BYTES = 200
LARGEST_WHOLE_SINGLE = 2**24
_UNSAFE_IN_FILE_NAME = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^[. ]|(?i:^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)))')


def _file_names(names: Sequence[str]) -> list[str]:
    """Return names that any file system takes, and that differ in more than their case."""
    taken: dict[str, str] = {}
    for name in names:
        stem = (
            _UNSAFE_IN_FILE_NAME.sub("_", name.removesuffix(".fcs")).encode()[:MAX_NAME_BYTES].decode(errors="ignore")
        )
        free, count = stem, 1
        while free.casefold() in taken:
            count += 1
            free = f"{stem} ({count})"
        taken[free.casefold()] = f"{free}.fcs"
    return list(taken.values())


def write_archive(events: PreparedEvents, file: BinaryIO) -> None:
    result, file_names = events.result, _file_names(events.names)
    markers = [None, *result.markers, None]
    channels = {name: marker or "" for name, marker in zip(result.column_names[1:], markers, strict=False)}
    with zipfile.ZipFile(file, "w") as archive:
        for sample, parts in groupby(events.parts(), lambda part: part.sample):
            table = np.concatenate([part.table for part in parts])
            tops = np.abs(table).max(axis=0)
            keywords = {f"$P{n}R": str(math.floor(top) + 1) for n, top in enumerate(tops.tolist(), 1)}
            keywords |= {"$FIL": file_names[sample], "$ORIGINALITY": "DataModified"}
            keywords["$LAST_MODIFIER"] = f"cytodist {result.provenance['version']}"
            needs_doubles = tops[0] > LARGEST_WHOLE_SINGLE or tops.max() > np.finfo(np.float32).max
            archive.writestr(file_names[sample], fcs_bytes(table, channels, keywords, as_doubles=needs_doubles))
