"""Rewrite the dates of a sample sheet in one format, so that two spellings of a day do not become two batches."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta
from typing import Literal

import polars as pl

from cytodist.errors import ReadError
from cytodist.text.names import name_key

Order = Literal["day first", "month first"]

EXCEL_EPOCH = datetime(1899, 12, 30)
_DATE_HEADING = re.compile(
    r"\b(date|datum|fecha|dob|timestamp)\b|(run|acq|birth)date|^(acquired|collected)$|(acquired|collected) (on|at)$"
)
_PART = r"(?:\d{1,4}|[A-Za-z]{3,9})"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:\.0+)?)?(?: ?[AaPp][Mm])?"
_DATE = re.compile(rf"({_PART})([-/. ]) ?({_PART})(?:st|nd|rd|th)?[-/., ] ?(\d{{1,4}})(?:[ T]({_TIME}))?$")
_SERIAL = re.compile(r"[1-6]\d{4}([.,]\d+)?")
"""Excel's count of days, for the years 1927 to 2091."""
_COMPACT = re.compile(r"(19|20)\d{6}")
_TIME_FORMATS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M%p", "%I:%M:%S%p")
_DATE_FORMATS: dict[Order, tuple[str, ...]] = {
    "day first": ("%d %m %Y", "%d %m %y"),
    "month first": ("%m %d %Y", "%m %d %y"),
}
_UNAMBIGUOUS_FORMATS = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%d %B %y")


def _parsed(text: str, formats: tuple[str, ...]) -> datetime | None:
    for format in formats:
        with suppress(ValueError):
            return datetime.strptime(text, format)
    return None


def _written_date(text: str, order: Order) -> datetime | None:
    """Read a date with a day, a month and a year. In a date with dots, such as 01.02.2024, the day comes first."""
    parts = _DATE.match(text)
    if parts is None:
        return None
    first, separator, second, third, clock = parts.groups()
    formats = _DATE_FORMATS["day first" if separator == "." else order]
    day = _parsed(f"{first} {second} {third}", _UNAMBIGUOUS_FORMATS + formats)
    hour = _parsed((clock or "0:00").replace(" ", ""), _TIME_FORMATS)
    return datetime.combine(day, hour.time()) if day and hour else None


def _numeric_date(text: str) -> datetime | None:
    """Read a date that is written as one number: Excel's count of days, such as 45352, or the form 20240301."""
    if _SERIAL.fullmatch(text):
        return EXCEL_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400))
    return _parsed(text, ("%Y%m%d",)) if _COMPACT.fullmatch(text) else None


def _readings(texts: list[str], order: Order) -> dict[str, datetime]:
    """Map each text that is a valid date to that date. `order` says whether the day or the month comes first."""
    return {text: moment for text in texts if (moment := _written_date(text, order) or _numeric_date(text))}


def _has_date_heading(heading: str) -> bool:
    return _DATE_HEADING.search(name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading))) is not None


def _holds_dates(heading: str, texts: pl.Series) -> bool:
    """Tell whether a column holds dates: its heading says so, or one of its cells can only be a date.

    A cell such as 1.2.10 is not enough, since it could be a code.
    """
    if _has_date_heading(heading):
        return True
    if not texts.str.contains("[-/. ].+[-/., ]").any():
        return False
    candidates = filter(_DATE.match, set(texts.drop_nulls().to_list()))
    return any(
        re.search(r"(19|20)\d\d|[A-Za-z]{3}|/", text) and any(_written_date(text, order) for order in _DATE_FORMATS)
        for text in candidates
    )


def iso_dates(heading: str, texts: pl.Series, lines: pl.Series) -> dict[str, str]:
    """Map each date in a column to `2024-03-01`, or to `2024-03-01 14:30:00` if it has a time of day.

    Whether 01/02/2024 has its day or its month first is decided by the column's other dates, and is never guessed.
    """
    if not _holds_dates(heading, texts):
        return {}
    distinct = texts.drop_nulls().unique(maintain_order=True).to_list()
    day_first, month_first = _readings(distinct, "day first"), _readings(distinct, "month first")
    if day_first.keys() > month_first.keys() or day_first == month_first:
        moments = day_first
    elif month_first.keys() > day_first.keys():
        moments = month_first
    elif not _has_date_heading(heading) and len(day_first | month_first) < len(distinct):
        return {}  # This is a column of notes, so a date in it is left as text.
    else:
        text = next(text for text in distinct if day_first.get(text) != month_first.get(text))
        raise ReadError(
            f"Line {lines.filter(texts == text)[0]} has '{text}' in column '{heading}', and the column does not show "
            "whether the day or the month comes first. Write its dates as year-month-day, such as 2024-03-01."
        )
    return {text: str(moment.date() if moment.time() == time() else moment) for text, moment in moments.items()}
