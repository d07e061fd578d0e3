import json
from pathlib import Path

import pytest
import redis

from harness.services import RunningService
from quanvo_service.launch.redis_server import private_redis
from quanvo_service.settings import Settings


@pytest.fixture(scope="package")
def restored(tmp_path_factory):
    """A service on a sample of format 1: the key ada, her finished QPU job, and a queued simulator job."""
    sample = json.loads(Path(__file__).with_name("stored-format-1.json").read_text())
    folder = tmp_path_factory.mktemp("restored")
    with private_redis(Settings(state_dir=folder / "state")) as private:
        server = private.start()
        with redis.Redis.from_url(private.url) as connection:
            for command in sample["commands"]:
                connection.execute_command(*(word.encode("latin-1") for word in command))
        server.stop()
    with RunningService(folder) as running:
        running.sample, running.key = sample, sample["key"]
        yield running
