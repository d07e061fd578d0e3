"""The tutorial's commands work in the order in which it gives them."""

import re
import shlex
from pathlib import Path

from typer.testing import CliRunner

from quanvo.cli import app

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"
SMALL = "--case-qpu-seconds=0.1 --epochs=5 --test-cases=20 --no-controls --no-report"
UNASKED = "--yes --insist --measured-cases=16 --measured-epochs=2"


def commands():
    blocks = re.findall(r"^```sh\n(.*?)^```", TUTORIAL.read_text(), re.MULTILINE | re.DOTALL)
    return re.findall(r"^quanvo (.*)", "".join(blocks), re.MULTILINE)


def quickly(command):
    if not command.startswith("train"):
        return command
    return f"{command} {SMALL} {UNASKED}" if "ibm:" in command else f"{command} {SMALL}"


def test_the_tutorial_ends_in_a_table_and_a_figure_of_five_seeds_on_a_qpu(lab, ibm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exported, printed = {}, []
    for command in commands():
        if command == "stand-in":  # the fixture's stand-in is running already
            exported = {"QUANVO_URL": lab.url, "QUANVO_API_KEY": lab.key}
            continue
        result = CliRunner().invoke(app, shlex.split(quickly(command)), env=exported, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        printed.append(result.stdout)
    markdown, latex = printed[-2:]
    assert len(ibm.jobs) == 5 * 4
    assert "ibm:ibm_fez" in markdown and r"ibm:ibm\_fez" in latex
    assert (tmp_path / "five-seeds.png").read_bytes().startswith(b"\x89PNG")
