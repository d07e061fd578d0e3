"""The Docker image holds only the packages of requirements/service.txt."""

import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.utils import canonicalize_name

LOCK = Path(__file__).parents[2] / "requirements" / "service.txt"
PROGRAM = """
import importlib, pkgutil, sys

sys.modules.update(dict.fromkeys(set(sys.argv[1:]) - set(sys.modules)))
import quanvo.cli, quanvo_circuits, quanvo_service

for package in (quanvo_circuits, quanvo_service):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
"""


def test_the_service_and_the_command_need_nothing_else():
    held = {line.partition("==")[0] for line in LOCK.read_text().splitlines()} | {"quanvo"}
    absent = [
        module
        for module, owners in packages_distributions().items()
        if held.isdisjoint(map(canonicalize_name, owners)) and module not in sys.stdlib_module_names
    ]
    assert "torch" in absent
    subprocess.run([sys.executable, "-c", PROGRAM, *absent], check=True)
