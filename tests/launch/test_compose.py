"""docker-compose.yml, without Docker: its own commands and environment run as plain processes."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import urllib3
import yaml

from harness.jobs import expected, job
from harness.services import eventually
from quanvo.remote import Service
from quanvo_circuits.request import Request
from quanvo_service.processes import Child

ROOT = Path(__file__).parents[2]
COMPOSE = (ROOT / "docker-compose.yml").read_text()
DOCKERFILE = (ROOT / "Dockerfile").read_text()
SECRETS = {"REDIS_PASSWORD": "a-password", "QUANVO_API_KEY": "a-key-of-enough-letters"}


def services(text=COMPOSE):
    filled = re.sub(r"\$\{(\w+):[?-]([^}]*)\}", lambda found: SECRETS.get(found[1], found[2]), text)
    return yaml.safe_load(filled)["services"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_only_the_api_is_published_and_nothing_runs_as_root_or_holds_torch():
    published = {name: service["ports"] for name, service in services().items() if "ports" in service}
    assert published == {"api": ["127.0.0.1:8000:8000"]}
    assert all("healthcheck" in service for service in services().values())
    assert (services()["redis"]["user"], re.findall("^USER (.*)", DOCKERFILE, re.M)) == ("redis", ["quanvo"])
    assert not re.search("^torch", (ROOT / "requirements" / "service.txt").read_text(), re.M)


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not installed")
def test_compose_accepts_the_file_only_with_its_secrets():
    def config(variables):
        command = [shutil.which("docker-compose"), "--env-file", os.devnull, "config", "--quiet"]
        return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True).returncode

    assert config(SECRETS) == 0
    assert config({}) != 0


@pytest.mark.skipif(not shutil.which("redis-server"), reason="no redis-server is on PATH")
def test_the_files_own_commands_pass_their_health_checks_and_run_a_job(tmp_path):
    redis_port, api_port = free_port(), free_port()
    text = COMPOSE.replace("@redis:6379", f"@127.0.0.1:{redis_port}").replace("0.0.0.0", "127.0.0.1")
    text = text.replace("/var/lib/redis", str(tmp_path))
    entrypoint = json.loads(re.search("^ENTRYPOINT (.*)", DOCKERFILE, re.M)[1])
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("QUANVO", "QISKIT"))
    }
    inherited |= {"QUANVO_PORT": str(api_port), "HOME": str(tmp_path)}

    def here(command):
        places = {
            "python": [sys.executable],
            "redis-cli": ["redis-cli", "-p", str(redis_port)],
            "redis-server": [
                "redis-server",
                "--bind",
                "127.0.0.1",
                "--port",
                str(redis_port),
                "--dir",
                tmp_path,
            ],
        }
        return [*places[command[0]], *command[1:]]

    def environment(service):
        return inherited | {name: value for name, value in service["environment"].items() if value}

    def healthy(service):
        check = here(service["healthcheck"]["test"][1:])
        return not subprocess.run(check, env=environment(service), capture_output=True).returncode

    with ExitStack() as stack:
        containers = services(text.replace("127.0.0.1:8000/", f"127.0.0.1:{api_port}/"))
        for service in containers.values():
            command = here(entrypoint * ("build" in service) + service["command"])
            stack.callback(Child(command, environment(service)).stop)
            if "depends_on" not in service:
                eventually(lambda service=service: healthy(service))
        url = f"http://127.0.0.1:{api_port}"
        eventually(lambda: healthy(containers["api"]))
        outcome = Service(url, SECRETS["QUANVO_API_KEY"]).run(Request.parse(job()))
        np.testing.assert_array_equal(outcome.result.expectations, expected(job()))
        assert urllib3.request("GET", f"{url}/v1/jobs").status == 401
        assert eventually(lambda: healthy(containers["worker"]) and healthy(containers["hardware-worker"]))
