import shlex

import numpy as np
import pytest
from typer.testing import CliRunner

from quanvo.cli import app


def waves(labels, length=24, seed=0):
    """A noisy sine for each label, whose frequency tells the class."""
    random = np.random.default_rng(seed)
    frequency = 1 + 3 * np.unique(labels, return_inverse=True)[1][:, None]
    phase = random.uniform(0, 6, (len(labels), 1))
    return np.sin(frequency * np.linspace(0, 6, length) + phase) + random.normal(
        0, 0.1, (len(labels), length)
    )


@pytest.fixture
def write_data(tmp_path):
    def write(name="waves", labels=("slow", "quick") * 20, x=None):
        np.savez(path := tmp_path / f"{name}.npz", x=waves(labels) if x is None else x, y=np.array(labels))
        return path

    return write


@pytest.fixture
def data(write_data):
    return write_data()


@pytest.fixture
def quick():
    """Arguments of `quanvo.train` for a run that takes no time."""
    return {
        "recipe": "robust",
        "dim": 4,
        "depth": 1,
        "epochs": 2,
        "controls": False,
        "report": False,
        "progress": False,
    }


@pytest.fixture
def command():
    def run(line, exit_code=0):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return run
