"""QPU seconds of keys and runs. A reservation is made with its job, and changes only with its record."""

from dataclasses import dataclass
from typing import Self

from quanvo_circuits.contract.errors import BudgetExceeded
from quanvo_circuits.request import Request
from quanvo_service.hardware.record import Record
from quanvo_service.storage.admitted import Guard
from quanvo_service.storage.jobs import data_key
from quanvo_service.storage.keys import record_key
from quanvo_service.storage.store import Store

# IBM can charge up to a job's cap, so the caps are what is reserved. Near a limit they shrink to fit.
_RESERVE = """
local data, key, run, run_limit, least, most, record, device = unpack(args)
local function number(hash, field) return tonumber(redis.call('HGET', hash, field) or 0) end
local for_key = number(key, 'qpu_seconds') - number(key, 'qpu_spent') - number(key, 'qpu_reserved')
local for_run = tonumber(run_limit) - number(run, 'qpu_spent') - number(run, 'qpu_reserved')
local granted = math.min(tonumber(most), math.floor(math.max(0, math.min(for_key, for_run))))
if granted < tonumber(least) then return for_key < for_run and 'key ' .. for_key or 'run ' .. for_run end
for _, budget in ipairs({key, run, data}) do redis.call('HINCRBYFLOAT', budget, 'qpu_reserved', granted) end
redis.call('HSETNX', run, 'device', device)
redis.call('HSET', data, 'qpu_record', record, 'qpu_revision', 0, 'qpu_granted', granted)
redis.call('HSET', data, 'qpu_key', key, 'qpu_run', run)
"""

_SAVE = """
local data = KEYS[1]
if redis.call('HGET', data, 'qpu_revision') ~= ARGV[1] then return 0 end
redis.call('HSET', data, 'qpu_revision', ARGV[1] + 1, 'qpu_record', ARGV[2])
for field, value in pairs({qpu_reserved = ARGV[3], qpu_spent = ARGV[4], qpu_lost = ARGV[5]}) do
  local change = value - (redis.call('HGET', data, field) or 0)
  redis.call('HSET', data, field, value)
  for _, budget in ipairs(redis.call('HMGET', data, 'qpu_key', 'qpu_run')) do
    if change ~= 0 then redis.call('HINCRBYFLOAT', budget, field, change) end
  end
end
return 1
"""


class Stale(Exception):
    """Another worker changed the record, or its job was deleted."""


def run_key(owner: str, run: str) -> str:
    return f"quanvo:qpu:run:{owner}:{run}"


async def run_account(store: Store, owner: str, run: str | None) -> dict[str, float]:
    """A quote's fields for what a run has spent or reserved, and for how much of that it has lost."""
    if run is None:
        return {}
    stored = await store.redis.hmget(run_key(owner, run), "qpu_spent", "qpu_reserved", "qpu_lost")
    spent, reserved, lost = (float(seconds or 0) for seconds in stored)
    return {"run_seconds": spent + reserved, "run_lost_seconds": lost}


def reservation(job_id: str, owner: str, request: Request, record: Record) -> Guard:
    """A job without a run is a run of its own."""
    least, most = sum(part.least for part in record.parts), sum(part.most for part in record.parts)
    cap = request.backend.max_qpu_seconds or 0

    def refuse(verdict: str) -> BudgetExceeded:
        limit, left = verdict.split()
        whose, remedy = (
            (f"the key {owner}", f"`quanvo keys top-up {owner} --qpu-seconds S` adds more.")
            if limit == "key"
            else (f"this run's max_qpu_seconds of {cap:g}", "Raise it to go on.")
        )
        return BudgetExceeded(
            f"the job needs {least} QPU seconds, and {whose} has {max(0, float(left)):.1f} left that are "
            f"neither spent nor reserved. This job was not sent. {remedy}"
        )

    keys = data_key(job_id), record_key(owner), run_key(owner, request.run or job_id)
    return Guard(_RESERVE, (*keys, cap, least, most, record.model_dump_json(), record.device), refuse)


@dataclass
class Entry:
    """A job's record with its reservation."""

    store: Store
    job_id: str
    record: Record
    granted: int
    revision: int

    @classmethod
    async def load(cls, store: Store, job_id: str) -> Self:
        record, *numbers = await store.redis.hmget(
            data_key(job_id), "qpu_record", "qpu_granted", "qpu_revision"
        )
        if record is None:
            raise Stale
        return cls(store, job_id, Record.model_validate_json(record), *map(int, numbers))

    async def save(self) -> None:
        """Write the record and the budgets in one step, unless another worker has, and wait for the disk."""
        reserved, spent = (0, self.record.charge(self.granted)) if self.record.settled else (self.granted, 0)
        args = [self.revision, self.record.model_dump_json(), reserved, spent, self.record.lost(spent)]
        if not await self.store.script(_SAVE)(keys=[data_key(self.job_id)], args=args):
            raise Stale
        self.revision += 1
        await self.store.make_durable()
