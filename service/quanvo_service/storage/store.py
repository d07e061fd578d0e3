"""The connection to Redis: its script, its stored format, its durability and its free memory."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from importlib.resources import files
from typing import Any, TypeVar

import structlog
from redis.asyncio import BlockingConnectionPool, Redis
from redis.exceptions import RedisError, ResponseError, WatchError

from quanvo_circuits.contract.errors import AccessDenied, ServiceUnavailable, VersionMismatch

FORMAT = 1

_FORMAT_KEY = "quanvo:format"
_MANAGED_KEY = "quanvo:fsync:managed"
_HOLD_KEY = "quanvo:fsync:hold"
# Workers need room to finish the queued jobs, or a full Redis would never empty.
_FULL_AT = 0.8
# A full Redis lets a script go on once it has written, and only new jobs should be refused.
_DISPATCH = "if ARGV[1] ~= 'create' then call('DEL', 'quanvo:nothing') end return ops[ARGV[1]]()"

T = TypeVar("T")
log = structlog.get_logger()


class Store:
    def __init__(self, redis: Any, *, in_memory: bool = False) -> None:
        self.redis = redis
        self.in_memory = in_memory
        names = ("shared", "keys", "budgets", "jobs")
        lua = [files(__package__).joinpath(f"lua/{name}.lua").read_text(encoding="utf-8") for name in names]
        self._script = redis.register_script("".join(lua) + _DISPATCH)
        self.used_bytes: int | None = None
        self._free_bytes = float("inf")

    async def run(self, operation: str, /, **given: Any) -> Any:
        """Run one operation of the script in lua/. Arguments that are None are left out."""
        given["now"] = time.time() if self.in_memory else None  # which has no TIME command
        args = [item for pair in given.items() if pair[1] is not None for item in pair]
        return await self._script(keys=[], args=[operation, *args])

    async def now(self) -> float:
        """Return Redis's time. Every stored time comes from it, since the hosts' own clocks can disagree."""
        return float(await self.run("now"))

    async def check_format(self) -> None:
        stored = await self.redis.get(_FORMAT_KEY)
        if stored is None:
            await self.redis.set(_FORMAT_KEY, FORMAT)
        elif stored != b"%d" % FORMAT:
            raise VersionMismatch(
                f"this Redis holds format {stored.decode()} of Quanvo's records, and this release reads "
                f"format {FORMAT}. Upgrade Quanvo, or use another state folder."
            )

    async def make_durable(self) -> None:
        """Return once all earlier writes are on disk."""
        if self.in_memory:
            raise AccessDenied("an in-memory service could lose paid work. Run `quanvo serve` with Redis.")
        if await self.redis.exists(_MANAGED_KEY):
            async with self.redis.pipeline() as transaction:
                await transaction.set(_HOLD_KEY, 1, ex=2).config_set("appendfsync", "always").execute()
        config: dict[str, str] = {}
        with suppress(ResponseError):  # CONFIG may be disabled, and then nothing is known
            config = await self.redis.config_get("append*")
        if (config.get("appendonly"), config.get("appendfsync")) != ("yes", "always"):
            raise AccessDenied(
                "this Redis could lose paid work. Give it `appendonly yes` and `appendfsync always`, and "
                "allow CONFIG GET."
            )

    async def relax_fsync(self) -> None:
        """Stop waiting for the disk on each write, unless paid work has just asked for that.

        With `no`, Redis still writes before each reply, so only a crash of the machine can lose a
        simulator job. `everysec` postpones writes, and can lose them to `kill -9`.
        """
        async with self.redis.pipeline() as transaction:
            await transaction.watch(_HOLD_KEY)
            relaxed = (await transaction.config_get("appendfsync"))["appendfsync"] == "no"
            if not relaxed and not await transaction.exists(_HOLD_KEY):
                transaction.multi()
                with suppress(WatchError):
                    await transaction.set(_MANAGED_KEY, 1).config_set("appendfsync", "no").execute()

    async def measure_room(self) -> None:
        memory = await self.redis.info("memory")
        self.used_bytes = memory["used_memory"]
        self._free_bytes = _FULL_AT * (memory.get("maxmemory") or float("inf")) - memory["used_memory"]

    async def claim_room(self, size: int) -> None:
        """Refuse a job that would fill Redis. The estimate is only measured again when it runs out."""
        if size > self._free_bytes:
            await self.measure_room()
        if size > self._free_bytes:
            raise ServiceUnavailable("Redis is full. Try again when queued jobs have finished.")
        self._free_bytes -= size


@asynccontextmanager
async def connect(url: str) -> AsyncIterator[Store]:
    # A timeout on each command would cost a third of its time. Keep-alives notice a lost host.
    pool = BlockingConnectionPool.from_url(url, max_connections=256, timeout=None, socket_timeout=None)
    async with Redis.from_pool(pool) as redis:
        yield Store(redis)


@asynccontextmanager
async def visit(url: str) -> AsyncIterator[Store]:
    """Connect for one command, which fails at once if Redis is away."""
    try:
        async with connect(url) as store:
            await store.check_format()
            yield store
    except (RedisError, ValueError) as error:
        raise ServiceUnavailable(f"cannot use Redis: {error}") from error


def decoded(fields: dict[bytes, bytes] | list[bytes]) -> dict[str, str]:
    """Decode a hash, which a script returns as a flat list."""
    pairs = fields.items() if isinstance(fields, dict) else zip(fields[::2], fields[1::2], strict=True)
    return {name.decode(): value.decode() for name, value in pairs}


async def patiently(call: Callable[[], Awaitable[T]]) -> T:
    """Repeat a call for as long as Redis is away."""
    while True:
        try:
            return await call()
        except RedisError as error:
            log.warning("waiting for Redis", error=str(error))
            await asyncio.sleep(0.5)
