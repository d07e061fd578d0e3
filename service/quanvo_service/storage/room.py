"""Keeps Redis's memory and its disk from filling up."""

import math
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import structlog
from redis.exceptions import ResponseError

from quanvo_circuits.contract.errors import ServiceUnavailable
from quanvo_service.settings import MIB
from quanvo_service.storage.store import Store

# Workers need room to finish the queued jobs, or a full Redis would never empty.
_FULL_AT = 0.8
# The append-only file is rewritten for no fewer dead bytes than the first, and always for the second.
_FEWEST_DEAD_BYTES, _MOST_DEAD_BYTES = MIB // 2, 256 * MIB

log = structlog.get_logger()


class Room:
    """The bytes that new jobs may still take. `folder` holds Redis's files, if this host can see them."""

    def __init__(self, store: Store, folder: Path | None) -> None:
        self._store, self._folder = store, folder
        self.used_bytes: int | None = None
        self._free_bytes, self._scarce = math.inf, ""

    async def claim(self, size: int) -> None:
        """Refuse a job that would not fit. The estimate is only measured again when it runs out."""
        if size > self._free_bytes:
            await self.measure(size)
        if size > self._free_bytes:
            raise ServiceUnavailable(f"{self._scarce} is full. Try again when queued jobs have finished.")
        self._free_bytes -= size

    async def measure(self, wanted: int = 0) -> None:
        """Measure the room, and have the append-only file rewritten if that is due."""
        info = await self._store.redis.info("memory", "persistence")
        self.used_bytes = info["used_memory"]
        in_memory = _FULL_AT * (info.get("maxmemory") or math.inf) - info["used_memory"]
        on_disk = math.inf
        if self._folder and info["aof_enabled"]:
            with suppress(FileNotFoundError):  # Redis goes on in a folder that was moved
                on_disk = await self._on_disk(self._folder, info, wanted)
        self._free_bytes, self._scarce = min((in_memory, "Redis"), (on_disk, "Redis's disk"))

    async def _on_disk(self, folder: Path, info: dict[str, Any], wanted: int) -> float:
        """Work out the bytes that the disk still has room for, and rewrite the append-only file if it is due.

        Redis's own rule for rewriting ignores the disk, and once that is full no rewrite can start.
        """
        written, live = info["aof_current_size"], info["used_memory_dataset"]
        capacity = _FULL_AT * (shutil.disk_usage(folder).free + written)
        # Each new byte is written twice: to the file, and to its rewrite, which must fit beside it.
        room = (capacity - written - live) / 2 - await self._store.run("promised_bytes")
        dead = written - live
        is_due = dead > max(_FEWEST_DEAD_BYTES, min(max(live, _MOST_DEAD_BYTES), room - wanted))
        if is_due and not info["aof_rewrite_in_progress"]:
            log.info("rewriting Redis's append-only file", bytes=written, live_bytes=live)
            with suppress(ResponseError):  # another call has just started it
                await self._store.redis.bgrewriteaof()
        return room
