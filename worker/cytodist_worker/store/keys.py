"""API keys. Only a hash is kept, and a revoked key stays on record so that the server goes on requiring keys."""

import hashlib
import hmac
import secrets

from pydantic import BaseModel

from cytodist.errors import AuthenticationError, NotFoundError
from cytodist_worker.store.directory import DataDirectory, checked_project
from cytodist_worker.store.files import checked_id, names_in, new_id, now, read_record


class Key(BaseModel):
    id: str
    project: str
    read_only: bool
    sha256: str
    """Of the whole token, whose 256 random bits need no slow hash."""
    created: int
    revoked: bool = False


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Keys:
    def __init__(self, directory: DataDirectory) -> None:
        self.directory = directory

    def _get(self, id: str) -> Key:
        return read_record(Key, self.directory.keys / f"{checked_id('key', id)}.json", "key", id)

    def _put(self, key: Key) -> None:
        self.directory.scratch.write(self.directory.keys / f"{key.id}.json", key.model_dump_json().encode())

    def exist(self) -> bool:
        return bool(names_in(self.directory.keys))

    def all(self) -> list[Key]:
        keys = (self._get(name.removesuffix(".json")) for name in names_in(self.directory.keys) if name[0] != ".")
        return sorted(keys, key=lambda key: key.created)

    def create(self, project: str = "default", read_only: bool = False) -> str:
        """Make a key and return its token, which cannot be had again."""
        id = new_id()
        token = f"cyd_{id}_{secrets.token_hex(32)}"
        self._put(Key(id=id, project=checked_project(project), read_only=read_only, sha256=_hash(token), created=now()))
        return token

    def revoke(self, id: str) -> None:
        self._put(self._get(id).model_copy(update={"revoked": True}))

    def verify(self, token: str) -> Key:
        try:
            key = self._get(token[4:36])
        except NotFoundError:
            key = None
        if key is None or key.revoked or not hmac.compare_digest(key.sha256, _hash(token)):
            raise AuthenticationError("The key is unknown or revoked.")
        return key
