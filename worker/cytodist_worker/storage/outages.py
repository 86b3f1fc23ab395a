"""Failures that pass: a server that is away, and a full disk."""

import errno

from cytodist.errors import UnavailableError


class OutageError(UnavailableError):
    """The database or the object store cannot be reached. `__cause__` says why, and is for the operator alone."""

    @classmethod
    def of(cls, what: str) -> "OutageError":
        return cls(f"{what} is not available. Nothing is lost: try again shortly.")

    @property
    def reason(self) -> str:
        return " ".join(str(self.__cause__ or "").split())[:500]


def disk_full() -> OSError:
    return OSError(errno.ENOSPC, "The disk is full")


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
