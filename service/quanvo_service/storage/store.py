"""The connection to Redis: its script, its clock, its stored format and its durability."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from importlib.resources import files
from typing import Any, TypeVar

import structlog
from redis.asyncio import BlockingConnectionPool, Redis
from redis.exceptions import OutOfMemoryError, RedisError, ResponseError, WatchError

from quanvo_circuits.contract.errors import AccessDenied, ServiceUnavailable, VersionMismatch

FORMAT = 1
# More than this goes by plain commands. Lua copies and hashes each value, which is several times slower.
SMALL_BYTES = 64 * 1024

_FORMAT_KEY = "quanvo:format"
_MANAGED_KEY = "quanvo:fsync:managed"
_HOLD_KEY = "quanvo:fsync:hold"
_PAGE_BATCH = 200
# A full Redis lets a script go on once it has written, so each operation starts with an empty write.
# New jobs should be refused, and reads must also work when Redis cannot write at all.
_DISPATCH = """
local plain = {create = true, identify = true, now = true, workers = true, promised_bytes = true}
if not plain[ARGV[1]] then call('DEL', 'quanvo:nothing') end
return ops[ARGV[1]]()
"""

T = TypeVar("T")
log = structlog.get_logger()


class Store:
    def __init__(self, redis: Any, *, in_memory: bool = False) -> None:
        self.redis = redis
        self.in_memory = in_memory
        names = ("shared", "keys", "workers", "budgets", "runs", "jobs")
        lua = [files(__package__).joinpath(f"lua/{name}.lua").read_text(encoding="utf-8") for name in names]
        self._source = "".join(lua) + _DISPATCH
        self._script = redis.register_script(self._source)

    async def run(self, operation: str, /, **given: Any) -> Any:
        """Run one operation of the script in lua/. Arguments that are None are left out."""
        return await self._script(keys=[], args=self._arguments(operation, given))

    async def run_with_data(
        self, operation: str, job_id: str, data: Mapping[str, bytes], /, **given: Any
    ) -> Any:
        """Run an operation that adds to a job's data. Large data goes ahead of it, in one transaction."""
        if not self.in_memory and sum(map(len, data.values())) > SMALL_BYTES:
            with suppress(OutOfMemoryError):  # then only the script can write
                async with self.redis.pipeline() as transaction:
                    for field, value in data.items():  # redis-py copies bytes, and not views
                        transaction.hsetnx(f"quanvo:data:{job_id}", field, memoryview(value))
                    transaction.eval(self._source, 0, *self._arguments(operation, given))
                    return (await transaction.execute())[-1]
        return await self.run(operation, **given, **{f"data.{field}": value for field, value in data.items()})

    async def records(self, prefix: str, names: Sequence[bytes]) -> list[dict[str, str]]:
        """Read those of the hashes PREFIX+NAME that exist."""
        async with self.redis.pipeline() as pipeline:
            for name in names:
                pipeline.hgetall(prefix + name.decode())
            return [decoded(record) for record in await pipeline.execute() if record]

    async def page(
        self,
        indexes: Sequence[str],
        prefix: str,
        limit: int,
        offset: int,
        matches: Callable[[dict[str, str]], bool] | None,
    ) -> list[dict[str, str]]:
        """Read one page of the records that sorted sets name, from the highest score down."""
        if matches is None and len(indexes) == 1:
            names = await self.redis.zrange(indexes[0], -offset - limit, -offset - 1)
            return await self.records(prefix, names[::-1])
        scored = [
            pair for index in indexes for pair in await self.redis.zrange(index, 0, -1, withscores=True)
        ]
        names = [name for name, _ in sorted(scored, key=lambda pair: -pair[1])]
        found: list[dict[str, str]] = []
        for start in range(0, len(names), _PAGE_BATCH):
            found += filter(matches, await self.records(prefix, names[start : start + _PAGE_BATCH]))
            if len(found) >= offset + limit:
                break
        return found[offset : offset + limit]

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
        await self.redis.set(_HOLD_KEY, 1, ex=2)  # first, so that `relax_fsync` cannot come in between
        if await self.redis.exists(_MANAGED_KEY):
            await self.redis.config_set("appendfsync", "always")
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

    def _arguments(self, operation: str, given: dict[str, Any]) -> list[Any]:
        given = given | {"now": time.time() if self.in_memory else None}  # which has no TIME command
        return [operation, *(item for pair in given.items() if pair[1] is not None for item in pair)]


@asynccontextmanager
async def connect(url: str) -> AsyncIterator[Store]:
    # A timeout on each command would cost a third of its time. Keep-alives notice a lost host.
    pool = BlockingConnectionPool.from_url(
        url, max_connections=256, timeout=None, socket_timeout=None, socket_read_size=2**20
    )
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
