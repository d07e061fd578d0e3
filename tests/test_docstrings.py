"""Every public name and option is documented, and the examples in docstrings run."""

import dataclasses
import doctest
import importlib
import inspect
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

import quanvo
from harness.services import HAS_REDIS
from quanvo.cli import app
from quanvo.data import ReadOptions
from quanvo.training import Settings
from quanvo_circuits.contract.options import BackendOptions
from quanvo_service.hardware.settings import IbmSettings
from quanvo_service.settings import ServiceSettings

ROOT = Path(__file__).parents[1]
WITH_EXAMPLES = sorted(
    ".".join(path.relative_to(ROOT / source).with_suffix("").parts).removesuffix(".__init__")
    for source in ("circuits", "service", "client")
    for path in (ROOT / source).rglob("*.py")
    if ">>> " in path.read_text()
)
PUBLIC = [
    "quanvo",
    "quanvo.nn",
    "quanvo.models",
    "quanvo.data",
    "quanvo.training",
    "quanvo.remote",
    "quanvo_service.stand_in",
]
READ_OPTIONS = {one.name: one.metadata["help"] for one in dataclasses.fields(ReadOptions) if one.metadata}


def public_objects(name):
    module = importlib.import_module(name)
    found = {one: getattr(module, one) for one in module.__all__}
    return {one: it for one, it in found.items() if inspect.isclass(it) or inspect.isfunction(it)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One for all examples, so that those which train the same run do so only once."""
    return tmp_path_factory.mktemp("examples")


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_examples_give_what_they_show(name, folder, monkeypatch):
    if name == "quanvo_service.stand_in.trial" and not HAS_REDIS:
        pytest.skip("no redis-server is on PATH")
    monkeypatch.chdir(folder)
    failed, attempted = doctest.testmod(importlib.import_module(name), verbose=False, report=False)
    assert attempted and not failed


@pytest.mark.parametrize("module", PUBLIC)
def test_every_public_name_has_a_docstring_of_its_own(module):
    # A dataclass or named tuple without one is given its signature.
    docstrings = {name: it.__doc__ or f"{name}(" for name, it in public_objects(module).items()}
    assert docstrings
    assert [name for name, text in docstrings.items() if text.startswith(f"{name}(")] == []


@pytest.mark.parametrize("module", ["quanvo", "quanvo.nn"])
def test_the_main_names_have_an_example(module):
    main = {
        name: it
        for name, it in public_objects(module).items()
        if not (inspect.isclass(it) and issubclass(it, Exception))
    }
    assert [name for name, it in main.items() if "Examples:" not in it.__doc__] == []


@pytest.mark.parametrize(
    ("documented", "options"),
    [
        (quanvo.train, Settings.model_fields),
        (quanvo.Backend, BackendOptions.model_fields),
        (ReadOptions, READ_OPTIONS),
    ],
    ids=["train", "Backend", "ReadOptions"],
)
def test_help_names_every_option(documented, options):
    assert [name for name in options if f"\n    {name}: " not in documented.__doc__] == []


def test_every_option_states_its_default():
    texts = list(READ_OPTIONS.items())
    for model in (BackendOptions, Settings, ServiceSettings, IbmSettings):
        texts += [(name, field.description) for name, field in model.model_fields.items()]
    assert [name for name, text in texts if ". Default: " not in text] == []


def test_the_command_tells_its_version():
    assert CliRunner().invoke(app, ["--version"]).output == f"quanvo {quanvo.__version__}\n"


@pytest.mark.parametrize("name", ["train", "evaluate", "predict", "quote", "circuits"])
def test_a_long_help_starts_with_a_few_common_options_and_leaves_none_out(name):
    text = CliRunner().invoke(app, [name, "--help"]).output
    common = text.partition("Common options:\n")[2].partition("\n\n")[0]
    assert "--backend" in common and common.count("\n  --") <= 14
    flags = [flag for one in typer.main.get_command(app).commands[name].params for flag in one.opts]
    assert [flag for flag in flags if flag.startswith("--") and f"\n  {flag} " not in text] == []
