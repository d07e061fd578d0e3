"""API keys. Redis holds only a digest of each secret."""

import hashlib
import re
import secrets
from datetime import UTC, datetime

from cachetools import TTLCache
from pydantic import BaseModel

from quanvo_circuits.contract.errors import Conflict, KeyRequired, NotFound, QuanvoError, shown
from quanvo_service.storage.store import Store, decoded

# The API remembers a key for this long, and a command that changes one waits as long.
REMEMBERED_SECONDS = 0.25

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}")


class Key(BaseModel):
    """A key's record. Its name owns jobs and a QPU budget."""

    name: str
    admin: bool = False
    revoked: bool = False
    created: datetime | None = None
    qpu_seconds: float = 0
    qpu_reserved: float = 0
    qpu_spent: float = 0

    @property
    def qpu_left(self) -> float:
        return self.qpu_seconds - self.qpu_spent - self.qpu_reserved

    def sees(self, owner: str) -> bool:
        return self.admin or self.name == owner


# The caller of a service that has no keys. No key can have this name.
LOCAL = Key(name="(local)")


class Keys:
    def __init__(self, store: Store) -> None:
        self._store, self._redis = store, store.redis
        self._known: TTLCache[str, Key] = TTLCache(1024, REMEMBERED_SECONDS)

    async def create(self, name: str, qpu_seconds: float = 0, *, admin: bool = False) -> str:
        """Make a key and return its secret, which is never shown again."""
        if not _NAME.fullmatch(name):
            raise QuanvoError(f"a key's name is up to 64 letters, digits and _.@-, got {shown(name)}")
        secret = _new_secret()
        if not await self._issue(name, secret, qpu_seconds, admin, replace=False):
            raise Conflict(f"there is already a key named {name}. Top it up, rotate it, or use another name.")
        return secret

    async def rotate(self, name: str) -> str:
        """Give a key's jobs and budget a new secret, also after a revocation."""
        await self.get(name)
        secret = _new_secret()
        await self._issue(name, secret)
        return secret

    async def install_admin(self, secret: str) -> None:
        """Give the key `admin` this secret, but only once, or each restart would undo a rotation."""
        record, digest = "quanvo:key:admin", _digest(secret)
        if await self._redis.hget(record, "setting_digest") != digest.encode():
            await self._issue("admin", secret, admin=True)
            await self._redis.hset(record, "setting_digest", digest)

    async def top_up(self, name: str, qpu_seconds: float) -> Key:
        await self.get(name)
        await self._redis.hincrbyfloat(f"quanvo:key:{name}", "qpu_seconds", qpu_seconds)
        return await self.get(name)

    async def revoke(self, name: str) -> None:
        await self.get(name)
        await self._redis.hset(f"quanvo:key:{name}", "revoked", 1)

    async def get(self, name: str) -> Key:
        fields = await self._redis.hgetall(f"quanvo:key:{name}")
        if not fields:
            raise NotFound(f"there is no key named {shown(name)}. `quanvo keys list` shows them.")
        return Key.model_validate(decoded(fields))

    async def all(self) -> list[Key]:
        return [await self.get(name.decode()) for name in sorted(await self._redis.smembers("quanvo:keys"))]

    async def identify(self, secret: str) -> Key:
        """Return the key with this secret, or LOCAL until the first key is made."""
        digest = _digest(secret)
        key = self._known.get(digest)
        if key is None:
            key = self._known[digest] = await self._look_up(digest)
        return key

    async def _look_up(self, digest: str) -> Key:
        found = await self._store.run("identify", digest=digest)
        if found == 0:
            return LOCAL
        if digest == _digest(""):
            raise KeyRequired(
                "this service needs an API key. Set QUANVO_API_KEY, or send `Authorization: Bearer KEY`."
            )
        key = Key.model_validate(decoded(found)) if found else None
        if key is None or key.revoked:
            raise KeyRequired("the API key is unknown or revoked. `quanvo keys create` makes one.")
        return key

    async def _issue(
        self, name: str, secret: str, budget: float = 0, admin: bool = False, *, replace: bool = True
    ) -> int:
        new = {"created": datetime.now(UTC).isoformat(), "budget": budget, "admin": int(admin)}
        return await self._store.run(
            "issue_key", name=name, digest=_digest(secret), replace=1 if replace else None, **new
        )


def _new_secret() -> str:
    return f"qv_{secrets.token_urlsafe(32)}"


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
