"""Gate parameters such as "2*(pi - x[0])", read into trees. The text is parsed, and never run."""

import ast
import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.errors import shown

MAX_LENGTH = 1000
MAX_DEPTH = 100


class Variable(NamedTuple):
    """One value of the patch or of the weights."""

    vector: str  # "x" is the patch, "w" the weights
    position: int


class Call(NamedTuple):
    """An operation applied to expressions."""

    operation: str
    arguments: tuple["Expression", ...]


Expression: TypeAlias = float | Variable | Call


class Operation(NamedTuple):
    """A function that expressions may use, with its derivatives."""

    value: Callable[..., Any]
    slopes: tuple[Callable[..., Array | float], ...]  # the derivative by each argument, given all of them


OPERATIONS = {
    "+": Operation(np.add, (lambda a, b: 1.0, lambda a, b: 1.0)),
    "-": Operation(np.subtract, (lambda a, b: 1.0, lambda a, b: -1.0)),
    "*": Operation(np.multiply, (lambda a, b: b, lambda a, b: a)),
    "/": Operation(np.divide, (lambda a, b: 1 / b, lambda a, b: -a / b**2)),
    "**": Operation(np.power, (lambda a, b: b * a ** (b - 1), lambda a, b: a**b * np.log(a + (a == 0)))),
    "sin": Operation(np.sin, (np.cos,)),
    "cos": Operation(np.cos, (lambda a: -np.sin(a),)),
    "tan": Operation(np.tan, (lambda a: np.cos(a) ** -2,)),
    "asin": Operation(np.arcsin, (lambda a: (1 - a**2) ** -0.5,)),
    "acos": Operation(np.arccos, (lambda a: -((1 - a**2) ** -0.5),)),
    "atan": Operation(np.arctan, (lambda a: 1 / (1 + a**2),)),
    "exp": Operation(np.exp, (np.exp,)),
    "log": Operation(np.log, (np.reciprocal,)),
    "sqrt": Operation(np.sqrt, (lambda a: 0.5 / np.sqrt(a),)),
    "abs": Operation(np.abs, (np.sign,)),
    "sign": Operation(np.sign, (np.zeros_like,)),
    "detach": Operation(np.positive, (np.zeros_like,)),  # the same value, through which no gradient passes
}
_SYMBOLS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_ALPHABET = re.compile(r"[\w .+\-*/()\[\]]*", re.ASCII)
_GRAMMAR = f"numbers, pi, x[i], w[i], parentheses and {' '.join(OPERATIONS)}"


def parse(text: str) -> Expression:
    """Read an expression. Raises `ValueError`, with a message for the user."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"an expression has at most {MAX_LENGTH} characters, got {len(text)}")
    try:
        if not _ALPHABET.fullmatch(text):
            raise SyntaxError
        return _read(ast.parse(text.strip(), mode="eval").body, MAX_DEPTH)
    except SyntaxError:
        raise ValueError(f"cannot read {shown(text)}; an expression holds {_GRAMMAR}") from None
    except (RecursionError, MemoryError):  # Python's parser reports its own limit as either
        raise ValueError(f"{shown(text)} is nested more than {MAX_DEPTH} deep") from None
    except ArithmeticError:
        raise ValueError(f"{shown(text)} is not a finite number") from None


def _read(node: ast.expr, depth: int) -> Expression:
    if not depth:
        raise RecursionError
    match node:
        case ast.Constant(int() | float() as number) if not isinstance(number, bool):
            return _finite(number)
        case ast.Name("pi"):
            return math.pi
        case ast.Subscript(ast.Name("x" | "w" as vector), ast.Constant(int() as position)):
            return Variable(vector, int(position))
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            return call("*", -1.0 if isinstance(sign, ast.USub) else 1.0, _read(operand, depth - 1))
        case ast.BinOp(left, symbol, right) if type(symbol) in _SYMBOLS:
            return call(_SYMBOLS[type(symbol)], _read(left, depth - 1), _read(right, depth - 1))
        case ast.Call(ast.Name(name), [argument], []) if name in OPERATIONS:
            return call(name, _read(argument, depth - 1))
    raise SyntaxError


def _finite(number: float) -> float:
    if not math.isfinite(number):
        raise OverflowError
    return float(number)


def call(operation: str, *arguments: Expression) -> Expression:
    """Apply an operation to expressions, and evaluate it where they are all numbers."""
    if not all(isinstance(argument, float) for argument in arguments):
        return Call(operation, arguments)
    with np.errstate(all="ignore"):
        return _finite(OPERATIONS[operation].value(*arguments))


def variables(expression: Expression) -> Iterator[Variable]:
    """List the values of the patch and the weights that an expression reads."""
    pending = [expression]
    while pending:
        node = pending.pop()
        if isinstance(node, Call):
            pending += node.arguments
        elif isinstance(node, Variable):
            yield node


def affine(expression: Expression) -> dict[Variable | None, float] | None:
    """Find each variable's factor, with the constant under None. Gives None for any other expression."""
    if not isinstance(expression, Call):
        return {expression: 1.0} if isinstance(expression, Variable) else {None: expression}
    match expression:
        case Call("+" | "-" as sign, (left, right)):
            parts = [(left, 1.0), (right, 1.0 if sign == "+" else -1.0)]
        case Call("*", (float() as number, other)) | Call("*", (other, float() as number)):
            parts = [(other, number)]
        case Call("/", (other, float() as number)) if number:
            parts = [(other, 1 / number)]
        case _:
            return None
    factors: dict[Variable | None, float] = {}
    for part, scale in parts:
        if (own := affine(part)) is None:
            return None
        factors |= {name: factors.get(name, 0.0) + scale * factor for name, factor in own.items()}
    return factors


def written(expression: Expression) -> str:
    """Write an expression as text that `parse` reads."""
    if isinstance(expression, Variable):
        return f"{expression.vector}[{expression.position}]"
    if not isinstance(expression, Call):
        return f"({expression})" if expression < 0 else str(expression)
    parts = list(map(written, expression.arguments))
    return (
        f"{expression.operation}({parts[0]})" if len(parts) == 1 else f"({expression.operation.join(parts)})"
    )
