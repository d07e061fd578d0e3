"""MkDocs hooks that write the reference from the code.

A line such as `<!-- fields quanvo.data.ReadOptions -->` in a page is replaced by what the function of that
name in `GENERATORS` returns.
"""

import dataclasses
import html
import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import typer
from mkdocs.structure.files import File

from quanvo.cli import app
from quanvo.cli.topics import by_topic

DOCS = Path(__file__).parent
OPTION_GROUPS = {
    "[training settings](options.md#training-settings)": "quanvo.training.Settings",
    "[backend options](options.md#backend-options)": "quanvo_circuits.contract.options.BackendOptions",
    "[read options](options.md#read-options)": "quanvo.data.ReadOptions",
}
SPELLED_OTHERWISE = {"noise", "target", "seed"}  # so each command that takes them explains them


def table(headings, rows):
    def cell(text):
        pieces = " ".join(str(text).split()).split("`")
        pieces[::2] = [html.escape(piece, quote=False).replace("|", "&#124;") for piece in pieces[::2]]
        return "`".join(pieces)

    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(f"| {' | '.join(map(cell, line))} |\n" for line in lines)


def descriptions(path):
    """Map each field of a pydantic model, or each option of a dataclass, to its description."""
    model = pkgutil.resolve_name(path)
    if dataclasses.is_dataclass(model):
        return {field.name: field.metadata["help"] for field in dataclasses.fields(model) if field.metadata}
    return {name: field.description or "" for name, field in model.model_fields.items()}


def fields(path):
    """List a class's fields. Settings go under the names of their environment variables."""
    prefix = getattr(pkgutil.resolve_name(path), "model_config", {}).get("env_prefix")
    rows = descriptions(path).items()
    return table(
        ["name", "meaning"], [(f"`{prefix + n.upper() if prefix else n}`", text) for n, text in rows]
    )


def defaults(path):
    """List a pydantic model's fields with their defaults, for those whose descriptions do not give them."""

    def row(name, field):
        default = "required" if field.is_required() else "" if field.default_factory else f"`{field.default}`"
        return f"`{name}`", default, field.description or ""

    model_fields = pkgutil.resolve_name(path).model_fields
    return table(["name", "default", "meaning"], [row(*item) for item in model_fields.items()])


def names(*modules):
    """Have mkdocstrings describe each public name, under the first of the modules that exports it."""
    lines, seen = [], []
    for path in modules:
        module = pkgutil.resolve_name(path)
        lines.append(f"## `{path}`\n\n{inspect.getdoc(module)}")
        for name in sorted(module.__all__, key=str.lower):
            value = getattr(module, name)
            if not inspect.ismodule(value) and not any(value is other for other in seen):
                seen.append(value)
                lines.append(f"::: {path}.{name}\n    options: {{heading_level: 3}}")
    return "\n\n".join(lines)


def commands():
    """Describe each command and its own options. Options that it shares get a link."""
    groups = {link: descriptions(path).keys() for link, path in OPTION_GROUPS.items()}
    sections = []
    for name, command in typer.main.get_command(app).commands.items():
        sections.append(f"## quanvo {name}")
        if command.context_settings.get("ignore_unknown_options"):
            sections += printed_help(name)
            continue
        taken = {parameter.name for parameter in command.params}
        shared = {link: group for link, group in groups.items() if len(taken & group) > len(group) / 2}
        elsewhere = {name for group in shared.values() for name in group} - SPELLED_OTHERWISE
        own = [parameter for parameter in command.params if parameter.name not in elsewhere]
        sections.append(inspect.cleandoc(command.help))
        rows = [
            (f"`{' / '.join(parameter.opts + parameter.secondary_opts)}`", parameter.help or "")
            for topic in by_topic(own).values()
            for parameter in topic
        ]
        sections.append(table(["argument", "meaning"], rows))
        if shared:
            sections.append(f"It also takes the {', and the '.join(shared)}.")
    return "\n\n".join(sections)


def printed_help(*command):
    """Yield the help of a command that the service's package parses, and then that of each of its actions."""
    text = subprocess.check_output([sys.executable, "-m", "quanvo", *command, "--help"], text=True)
    yield f"```text\n{text}```"
    if actions := re.search(r"^  \{([\w,-]+)\}$", text, re.MULTILINE):
        for action in actions[1].split(","):
            yield from printed_help(*command, action)


GENERATORS = {generate.__name__: generate for generate in (fields, defaults, names, commands)}


def on_config(config):
    pages = sorted(f"results/{page.name}" for page in (DOCS / "results").glob("*.md"))
    config.nav.append({"Results": pages})


def on_files(files, config):
    """Make the README the home page."""
    readme = (DOCS.parent / "README.md").read_text()
    from_docs = re.sub(r"\]\((?!https?:|#)", "](../", readme).replace("](../docs/", "](")
    files.append(File.generated(config, "index.md", content=from_docs))


def on_page_markdown(markdown, page, **_):
    """Fill in the reference, and turn links to files outside the site into plain text."""

    def generated(line):
        generator, *arguments = line[1].split()
        return GENERATORS[generator](*arguments)

    def within_site(link):
        target = ((DOCS / page.file.src_uri).parent / link[2]).resolve()
        return link[0] if target.is_relative_to(DOCS.resolve()) else link[1]

    markdown = re.sub(r"\[([^]]+)\]\((\.\./[^)]+)\)", within_site, markdown)
    return re.sub(rf"^<!-- ((?:{'|'.join(GENERATORS)})\b.*) -->$", generated, markdown, flags=re.MULTILINE)
