"""The data directory.

format.json      the format's version, and the name of the installation that the directory belongs to
cytodist.sqlite  the database, unless that is PostgreSQL
blobs/           the blobs, unless they are kept elsewhere
copies/          local copies of blobs from S3
tmp/             uploads that are still being read
host, reserve    see `claim_for_this_host` and `keep_reserve`
"""

import os
import shutil
import socket
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from cytodist.errors import StoreError
from cytodist_worker.storage.files import Scratch, locked, make_folder, replacing

FORMAT = 2
RESERVE_BYTES = 4 * 2**20
CLAIM_SECONDS = 3
"""A running service renews its claim on the directory several times in this long."""


class Marker(BaseModel):
    """The content of format.json."""

    format: int
    instance: str
    is_upgrading: bool = False
    """Whether the directory still holds records of format 1."""

    @property
    def needs_upgrade(self) -> bool:
        return self.format < FORMAT or self.is_upgrading


def _this_host() -> str:
    """Name the running kernel. Containers on one machine share it, and so can share SQLite."""
    boot_id = Path("/proc/sys/kernel/random/boot_id")
    return boot_id.read_text() if boot_id.exists() else socket.gethostname()


class DataDirectory:
    def __init__(self, root: Path) -> None:
        self.root = root = root.absolute()
        self.database, self.blobs, self.copies = root / "cytodist.sqlite", root / "blobs", root / "copies"
        self.scratch = Scratch(root / "tmp")
        self._marker, self._host, self._reserve = root / "format.json", root / "host", root / "reserve"

    def marker(self) -> Marker | None:
        """Read format.json, if there is one. Refuse a later format."""
        try:
            found = Marker.model_validate_json(self._marker.read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            raise StoreError(f"{self._marker} is damaged, or is not cytodist's.") from None
        if found.format > FORMAT:
            raise StoreError(
                f"{self.root} has format {found.format}, and this release reads {FORMAT}. Upgrade cytodist."
            )
        return found

    def mark(self, instance: str, *, is_upgrading: bool = False) -> None:
        with replacing(self._marker) as path:
            path.write_text(Marker(format=FORMAT, instance=instance, is_upgrading=is_upgrading).model_dump_json())

    def check_is_unused(self) -> None:
        """Refuse a directory that has something in the folders which the service tidies."""
        folders = self.scratch.root, self.copies, self.root / "projects"
        if any(folder.is_dir() and any(folder.iterdir()) for folder in folders):
            raise StoreError(f"{self.root} is in use for something else, or has lost its format.json.")

    def make_private(self) -> None:
        """Make the directory if it is missing, and keep other users out of it."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(PermissionError):  # A mounted volume may belong to root. Each file in it is private anyway.
            self.root.chmod(0o700)
        make_folder(self.scratch.root)

    def lock(self) -> AbstractContextManager[None]:
        return locked(self.root / "lock")

    def _claim(self) -> tuple[str, int] | None:
        with suppress(FileNotFoundError), self._host.open() as file:
            return file.read(), os.fstat(file.fileno()).st_mtime_ns
        return None

    def check_no_other_host(self) -> None:
        """Refuse a directory whose SQLite database another machine is using. Their locks would not see each other."""
        claim = self._claim()
        if claim and claim[0] not in ("", _this_host()):
            time.sleep(CLAIM_SECONDS)  # The claim may be from before a restart, and then it does not change.
            if (later := self._claim()) and later != claim and later[0] != _this_host():
                raise StoreError(
                    f"Another machine is using the SQLite database in {self.root}, which is safe on one machine only. "
                    "For several, move it to PostgreSQL with `cytodist backup` and `cytodist restore --database-url`."
                )

    def claim_for_this_host(self) -> None:
        """Show other machines that this one is using the SQLite database. A running service calls this often."""
        if (claim := self._claim()) and claim[0] == _this_host():
            self._host.touch()
        else:
            self._host.write_text(_this_host())

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.root).free

    def keep_reserve(self) -> None:
        """Set some disk space aside, so that jobs can still be cancelled and data deleted once the disk is full."""
        if not self._reserve.exists() and self.free_bytes() > 5 * RESERVE_BYTES:
            self._reserve.write_bytes(os.urandom(RESERVE_BYTES))

    def release_reserve_if_full(self) -> None:
        if self.free_bytes() < RESERVE_BYTES:
            self._reserve.unlink(missing_ok=True)
