"""A service on records that an earlier release stored."""

import json
from pathlib import Path

import redis

from harness.services import RunningService
from quanvo_service.launch.redis_server import private_redis
from quanvo_service.settings import ServiceSettings

SAMPLE = Path(__file__).parents[1] / "tests" / "service" / "stored-format-1.json"


def restored_service(folder):
    """Start a service on format 1: the key ada, her finished QPU job, and a queued simulator job."""
    sample = json.loads(SAMPLE.read_text())
    with private_redis(ServiceSettings(state_dir=folder / "state")) as private:
        server = private.start()
        with redis.Redis.from_url(private.url) as connection:
            for command in sample["commands"]:
                connection.execute_command(*(word.encode("latin-1") for word in command))
        server.stop()
    running = RunningService(folder)
    running.sample, running.key = sample, sample["key"]
    return running
