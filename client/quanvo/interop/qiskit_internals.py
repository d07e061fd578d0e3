"""The private interfaces of Qiskit that Quanvo uses. tests/interop/test_qiskit_internals.py guards each."""

from collections.abc import Callable
from typing import Any

from qiskit.circuit import ParameterExpression
from qiskit.primitives import PrimitiveJob


def expression_steps(expression: ParameterExpression) -> list[tuple[str, Any, Any]]:
    """List an expression's operations in postfix order. An operand that is None is on the stack already.

    No public form will do: `str` can lose parentheses, and `sympify` rewrites the expression.
    """
    return [(str(step.op).removeprefix("OpCode."), step.lhs, step.rhs) for step in expression._qpy_replay]


def started_job(work: Callable[[], Any]) -> PrimitiveJob:
    """Start `work` as Qiskit's own primitives do. Programs can rely on getting that very class."""
    job = PrimitiveJob(work)
    job._submit()
    return job
