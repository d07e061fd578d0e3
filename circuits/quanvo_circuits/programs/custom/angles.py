"""Many expressions, evaluated and differentiated for many patches at once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.errors import NotFinite
from quanvo_circuits.contract.expressions import OPERATIONS, Call, Expression, Variable

# An expression's nodes with the root last: ("x", ()), ("w", ()), ("number", ()), or an operation and the
# positions of its arguments.
Form: TypeAlias = tuple[tuple[str, tuple[int, ...]], ...]

_VALUES_PER_BLOCK = 2**20


def _flatten(expression: Expression, form: list, leaves: list) -> int:
    """Append the nodes to `form`, and each one's number or index to `leaves`. Returns the root's position."""
    if isinstance(expression, Call):
        arguments = tuple(_flatten(argument, form, leaves) for argument in expression.arguments)
        kind, leaf = expression.operation, 0.0
    else:
        arguments = ()
        kind, leaf = expression if isinstance(expression, Variable) else ("number", expression)
    form.append((kind, arguments))
    leaves.append(leaf)
    return len(form) - 1


class _Family:
    """Expressions that differ only in their numbers and indices. A node is one NumPy call for them all."""

    def __init__(self, form: Form, slots: Sequence[int], leaves: Sequence[list[float]]) -> None:
        self.form, self.slots = form, np.array(slots)
        self.leaves = [
            column if kind == "number" else column.astype(np.intp)
            for (kind, _), column in zip(form, np.array(leaves, dtype=np.float64).T, strict=True)
        ]
        self.vectors: list[set[str]] = []  # those whose gradient passes through each node
        for kind, arguments in form:
            within = (self.vectors[at] for at in arguments if kind != "detach")
            self.vectors.append({kind}.union(*within) & {"x", "w"})

    def values(self, vectors: dict[str, Array]) -> list[Array]:
        """Each node's values, with the expressions on the last axis."""
        values: list[Array] = []
        for (kind, arguments), leaf in zip(self.form, self.leaves, strict=True):
            if arguments:
                values.append(OPERATIONS[kind].value(*(values[at] for at in arguments)))
            else:
                values.append(leaf if kind == "number" else vectors[kind].take(leaf, axis=-1))
        return values

    def slopes(self, vectors: dict[str, Array], vector: str) -> Iterator[tuple[Array, Any]]:
        """For each leaf that reads `vector`: its indices, and the expressions' derivatives by it."""
        values = self.values(vectors)
        pending: list[tuple[int, Any]] = [(len(self.form) - 1, 1.0)]
        while pending:
            node, slope = pending.pop()
            kind, arguments = self.form[node]
            if kind == vector:
                yield self.leaves[node], slope
            for which, argument in enumerate(arguments):
                if vector in self.vectors[argument]:
                    own = OPERATIONS[kind].slopes[which](*(values[at] for at in arguments))
                    pending.append((argument, slope * own))


class Angles:
    """An expression for each slot. Where one is undefined the result is not finite, and nothing is raised."""

    def __init__(self, expressions: Sequence[Expression]) -> None:
        members = defaultdict(list)
        for slot, expression in enumerate(expressions):
            form: list = []
            leaves: list = []
            _flatten(expression, form, leaves)
            members[tuple(form)].append((slot, leaves))
        self._families = [_Family(form, *zip(*found, strict=True)) for form, found in members.items()]
        self._count = len(expressions)
        nodes = max((len(family.form) * len(family.slots) for family in self._families), default=1)
        self._block = max(1, _VALUES_PER_BLOCK // nodes)

    def slots_using(self, vector: str) -> list[int]:
        return sorted(slot for family in self._using(vector) for slot in family.slots.tolist())

    def _using(self, vector: str) -> list[_Family]:
        return [family for family in self._families if vector in family.vectors[-1]]

    def _blocks(self, patches: Array, weights: Array) -> Iterator[tuple[slice, dict[str, Array]]]:
        """Cut the patches into small blocks, since a long expression holds many arrays at once."""
        for start in range(0, len(patches), self._block):
            rows = slice(start, start + self._block)
            yield rows, {"x": patches[rows, None].astype(np.float64), "w": weights.astype(np.float64)}

    @np.errstate(all="ignore")
    def values(self, patches: Array, weights: Array) -> Array:
        """Evaluate the expressions, with shape (patches, 1, slots)."""
        angles = np.empty((len(patches), 1, self._count))
        for rows, vectors in self._blocks(patches, weights):
            for family in self._families:
                angles[rows, :, family.slots] = family.values(vectors)[-1]
        return angles

    @np.errstate(all="ignore")
    def pullback(self, patches: Array, weights: Array, d_angles: Array, vector: str) -> Array:
        """Pull (patches, cotangents, slots) back to (patches, cotangents, length of `vector`)."""
        length = patches.shape[1] if vector == "x" else len(weights)
        gradient = np.zeros((*d_angles.shape[:2], length))
        for rows, vectors in self._blocks(patches, weights):
            block = gradient[rows]
            starts = length * np.arange(len(block) * block.shape[1])[:, None]
            for family in self._using(vector):
                d_own = d_angles[rows].take(family.slots, axis=-1)
                for indices, slope in family.slopes(vectors, vector):
                    np.add.at(block.reshape(-1), (starts + indices).ravel(), (d_own * slope).ravel())
        return gradient


def require_defined(values: Array, what: str, first_patch: int = 0) -> Array:
    """Refuse angles or gradients (patches, …, …) that are not finite, and name the first such patch."""
    if not np.isfinite(values).all():
        patch = first_patch + np.isfinite(values).all(axis=(1, 2)).argmin()
        problem = f"a gate's expression has no finite {what} for patch {patch} and these weights"
        remedy = "Keep them inside the domain of its divisions, powers, roots, logarithms and arcs."
        raise NotFinite("patches", problem, remedy)
    return values
