"""API keys. Redis holds only a digest of each secret."""

import hashlib
import re
import secrets
from datetime import UTC, datetime

from cachetools import TTLCache
from pydantic import BaseModel

from quanvo_circuits.contract.errors import Conflict, KeyRequired, NotFound, QuanvoError, shown
from quanvo_service.storage.store import Store

# The API remembers a key for this long, and a command that changes one waits as long.
REMEMBERED_SECONDS = 0.25

_NAMES = "quanvo:keys"
_DIGESTS = "quanvo:key-digests"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}")

_ISSUE = """
local record, name, digest = KEYS[1], ARGV[1], ARGV[2]
local old = redis.call('HGET', record, 'digest')
if old and ARGV[3] == 'new' then return 0 end
if old then redis.call('HDEL', KEYS[3], old) end
for i = 4, #ARGV, 2 do
  if not old then redis.call('HSET', record, ARGV[i], ARGV[i + 1]) end
end
redis.call('HSET', record, 'name', name, 'digest', digest)
if old ~= digest then redis.call('HSET', record, 'revoked', '0') end
redis.call('SADD', KEYS[2], name)
redis.call('HSET', KEYS[3], digest, name)
return 1
"""

_IDENTIFY = """
if redis.call('EXISTS', KEYS[1]) == 0 then return 0 end
local name = redis.call('HGET', KEYS[1], ARGV[1])
return name and redis.call('HGETALL', ARGV[2] .. name) or {}
"""


class Key(BaseModel):
    """A key's record. Its name owns jobs and a QPU budget."""

    name: str
    admin: bool = False
    revoked: bool = False
    created: datetime | None = None
    qpu_seconds: float = 0
    qpu_reserved: float = 0
    qpu_spent: float = 0

    def sees(self, owner: str) -> bool:
        return self.admin or self.name == owner


# The caller of a service that has no keys. No key can have this name.
LOCAL = Key(name="(local)")


def record_key(name: str) -> str:
    return f"quanvo:key:{name}"


class Keys:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._redis = store.redis
        self._known: TTLCache[str, Key] = TTLCache(1024, REMEMBERED_SECONDS)

    async def create(self, name: str, qpu_seconds: float = 0, *, admin: bool = False) -> str:
        """Returns the secret, which is never shown again."""
        if not _NAME.fullmatch(name):
            raise QuanvoError(f"a key's name is up to 64 letters, digits and _.@-, got {shown(name)}")
        secret = _new_secret()
        if not await self._issue(name, secret, "new", qpu_seconds, admin):
            raise Conflict(f"there is already a key named {name}. Top it up, rotate it, or use another name.")
        return secret

    async def rotate(self, name: str) -> str:
        """A new secret for the same jobs and budget, also after a revocation."""
        await self.get(name)
        secret = _new_secret()
        await self._issue(name, secret, "replace")
        return secret

    async def install_admin(self, secret: str) -> None:
        """Only when the setting has changed, or a restart would undo a rotation."""
        record, digest = record_key("admin"), _digest(secret)
        if await self._redis.hget(record, "setting_digest") != digest.encode():
            await self._issue("admin", secret, "replace", admin=True)
            await self._redis.hset(record, "setting_digest", digest)

    async def top_up(self, name: str, qpu_seconds: float) -> Key:
        await self.get(name)
        await self._redis.hincrbyfloat(record_key(name), "qpu_seconds", qpu_seconds)
        return await self.get(name)

    async def revoke(self, name: str) -> None:
        await self.get(name)
        await self._redis.hset(record_key(name), "revoked", 1)

    async def get(self, name: str) -> Key:
        fields = await self._redis.hgetall(record_key(name))
        if not fields:
            raise NotFound(f"there is no key named {shown(name)}. `quanvo keys list` shows them.")
        return _key(fields)

    async def all(self) -> list[Key]:
        return [await self.get(name.decode()) for name in sorted(await self._redis.smembers(_NAMES))]

    async def identify(self, secret: str) -> Key:
        """The key with this secret, or LOCAL until the first key is made."""
        digest = _digest(secret)
        key = self._known.get(digest)
        if key is None:
            key = self._known[digest] = await self._look_up(digest)
        return key

    async def _look_up(self, digest: str) -> Key:
        found = await self._store.script(_IDENTIFY)(keys=[_DIGESTS], args=[digest, record_key("")])
        if found == 0:
            return LOCAL
        if digest == _digest(""):
            raise KeyRequired(
                "this service needs an API key. Set QUANVO_API_KEY, or send `Authorization: Bearer KEY`."
            )
        key = _key(dict(zip(found[::2], found[1::2], strict=True))) if found else None
        if key is None or key.revoked:
            raise KeyRequired("the API key is unknown or revoked. `quanvo keys create` makes one.")
        return key

    async def _issue(
        self, name: str, secret: str, mode: str, qpu_seconds: float = 0, admin: bool = False
    ) -> int:
        fields = ["created", datetime.now(UTC).isoformat(), "qpu_seconds", qpu_seconds, "admin", int(admin)]
        return await self._store.script(_ISSUE)(
            keys=[record_key(name), _NAMES, _DIGESTS], args=[name, _digest(secret), mode, *fields]
        )


def _new_secret() -> str:
    return f"qv_{secrets.token_urlsafe(32)}"


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _key(fields: dict[bytes, bytes]) -> Key:
    return Key.model_validate({name.decode(): value.decode() for name, value in fields.items()})
