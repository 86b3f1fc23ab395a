"""Warnings, and the wording that messages share."""

from collections.abc import Iterable

from typing_extensions import TypedDict


class Notice(TypedDict):
    """A warning: something that did not stop the work, but that a person should know."""

    code: str
    message: str


READ_DIFFERENTLY = Notice(
    code="read_differently",
    message="This release splits its file into samples differently. Upload the file again, and delete this sample.",
)
"""The warning on a sample that an earlier release stored, and whose file this release splits up differently."""


def listed(items: Iterable[object], max_items: int = 8) -> str:
    """Join items with commas for a message. After `max_items` items, the list ends with "and N more"."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - max_items:,} more" if len(texts) > max_items else ""
    return ", ".join(texts[:max_items]) + rest


def quoted(names: Iterable[object], max_items: int = 8) -> str:
    """Like `listed`, with each name in quotes."""
    return listed((f"'{name}'" for name in names), max_items)


def warn_about(items: Iterable[object], code: str, message: str) -> list[Notice]:
    """Return a list of one warning, whose message ends with the items, or an empty list if there are no items."""
    found = listed(items)
    return [Notice(code=code, message=f"{message}: {found}.")] if found else []
