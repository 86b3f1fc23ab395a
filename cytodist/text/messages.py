"""Warnings, and the wording that messages share."""

from collections.abc import Iterable

from pydantic import BaseModel


class Notice(BaseModel, frozen=True):
    """A warning: something that did not stop the work, but that a person should know."""

    code: str
    message: str


READ_DIFFERENTLY = Notice(
    code="read_differently",
    message="Its file now gives other samples than when it was stored. Upload the file again, and delete this one.",
)


def listed(items: Iterable[object], most: int = 8) -> str:
    """Join items for a message, and count those past the first few."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def quoted(names: Iterable[object], most: int = 8) -> str:
    """Like `listed`, with each name in quotes."""
    return listed((f"'{name}'" for name in names), most)


def notice_if(items: Iterable[object], code: str, message: str) -> list[Notice]:
    """Return one warning that ends in the list of items, or none if there are no items."""
    found = listed(items)
    return [Notice(code=code, message=f"{message}: {found}.")] if found else []
