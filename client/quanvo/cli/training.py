"""Commands for training."""

from typing import Any

COMMANDS: list[tuple[Any, dict[str, Any]]] = []
