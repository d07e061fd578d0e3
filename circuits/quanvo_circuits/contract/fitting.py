"""Says in words what fits a field. It reads the JSON schema, so that a remedy cannot drift from it."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, TypeAlias

from pydantic import BaseModel

Schema: TypeAlias = dict[str, Any]

_LOWER = {"minimum": "at least", "exclusiveMinimum": "above"}
_UPPER = {"maximum": "at most", "exclusiveMaximum": "below"}
_LARGEST_SHOWN = 1e30  # a larger bound only guards against overflow


@cache
def _schema(model: type[BaseModel]) -> Schema:
    return model.model_json_schema()


class Place:
    """What may stand where one of pydantic's errors points. `path` leads there, as a user would write it."""

    def __init__(self, model: type[BaseModel], location: Sequence[str | int]) -> None:
        self._definitions = _schema(model).get("$defs", {})
        self._nodes: list[Schema] = [_schema(model)]
        self.path: list[str | int] = []
        self.siblings: list[str] = []  # the fields of the object that holds the last step
        for step in location:
            choices = list(self._choices(self._nodes))
            inside = [node for choice in choices if (node := _inside(choice, step)) is not None]
            # pydantic also names the member of a union that it tried, which is no step for a user.
            if not inside and (tagged := [choice for choice in choices if _is_tagged(choice, step)]):
                self._nodes = tagged
                continue
            self.siblings = [*{name: None for choice in choices for name in choice.get("properties", ())}]
            self._nodes = inside
            self.path.append(step)

    def fitting(self) -> str:
        """Describe the values that fit, as in "a whole number that is at least 1". Empty if unknown."""
        return self._described(self._nodes, depth=1)

    def _choices(self, nodes: Sequence[Schema]) -> Iterator[Schema]:
        for node in nodes:
            if "$ref" in node:
                yield from self._choices([self._definitions[node["$ref"].rpartition("/")[2]]])
            elif members := node.get("anyOf") or node.get("oneOf"):
                yield from self._choices(members)
            else:
                yield node

    def _described(self, nodes: Sequence[Schema], depth: int) -> str:
        words = [*dict.fromkeys(filter(None, (self._words(one, depth) for one in self._choices(nodes))))]
        examples = [
            json.dumps(one) for node in (*nodes, *self._choices(nodes)) for one in node.get("examples", ())
        ]
        if examples:  # they say more than a list of types
            return f"a value such as {_listed([*dict.fromkeys(examples)], 'or')}"
        return _listed(words, "or")

    def _words(self, node: Schema, depth: int) -> str:
        if values := node.get("enum") or [node[key] for key in ("const",) if key in node]:
            return _listed([f'"{value}"' if isinstance(value, str) else str(value) for value in values], "or")
        match node.get("type"):
            case "integer" | "number" as kind:
                return f"a {'whole' if kind == 'integer' else 'finite'} number{_bounds(node)}"
            case "boolean":
                return "true or false"
            case "string" if "pattern" in node:
                return f"text that matches {node['pattern']}"
            case "string":
                return f"text: {node['description']}" if "description" in node else "text"
            case "array" if node.get("description", "").startswith("Shape "):
                return f"finite numbers of shape {node['description'].removeprefix('Shape ')}"
            case "array":
                item = self._described([node.get("items", {})], depth - 1) if depth else ""
                return f"a list{_length(node)}" + (f" in which each is {item}" if item else "")
            case "object" if "properties" in node:
                return _object(node)
            case "object" if isinstance(entry := node.get("additionalProperties"), dict):
                return f"an object in which each value is {self._described([entry], 0)}"
        return ""


def _inside(node: Schema, step: str | int) -> Schema | None:
    if isinstance(step, str):
        found = node.get("properties", {}).get(step, node.get("additionalProperties"))
        return found if isinstance(found, dict) else None
    fixed = node.get("prefixItems", ())
    return fixed[step] if step < len(fixed) else node.get("items")


def _is_tagged(node: Schema, tag: str | int) -> bool:
    """Say whether `tag` names this member of a union, by its title or by a field's only value."""
    fields = node.get("properties", {}).values()
    return tag == node.get("title") or any(field.get("const") == tag for field in fields)


def _object(node: Schema) -> str:
    fields = node["properties"]
    fixed = [f'{name} "{field["const"]}"' for name, field in fields.items() if "const" in field]
    if named := fixed or node.get("required"):
        return f"an object with {_listed(named, 'and')}"
    return f"an object with any of {_listed(list(fields), 'and')}"


def _bounds(node: Schema) -> str:
    found = [(words, node[key]) for key, words in (_LOWER | _UPPER).items() if key in node]
    shown = [
        f"{words} {bound:,.0f}" if bound % 1 == 0 else f"{words} {bound:g}"
        for words, bound in found
        if abs(bound) < _LARGEST_SHOWN
    ]
    return f" that is {' and '.join(shown)}" if shown else ""


def _length(node: Schema) -> str:
    least, most = node.get("minItems", 0), node.get("maxItems")
    if most is None:
        return f" of at least {least:,} items" if least > 1 else ""
    return f" of {'' if least == most else f'{least:,} to ' if least else 'up to '}{most:,} items"


def _listed(words: Sequence[str], last: str) -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)
