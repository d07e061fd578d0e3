"""`quanvo keys`. It works on Redis directly, so whoever can reach Redis administers the keys."""

import argparse
import asyncio
import math
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from quanvo_circuits import wire
from quanvo_circuits.contract.errors import AccessDenied
from quanvo_service.launch.redis_server import private_redis, running_redis_url
from quanvo_service.settings import ServiceSettings

if TYPE_CHECKING:
    from quanvo_service.storage.keys import Key, Keys


def add_arguments(parser: argparse.ArgumentParser, store: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    named = argparse.ArgumentParser(add_help=False, parents=[store])
    named.add_argument("name", metavar="NAME")
    create = actions.add_parser("create", parents=[named], help="make a key, and print it as the last line")
    create.add_argument("--qpu-seconds", metavar="S", type=seconds, default=0, help="its QPU budget (0)")
    create.add_argument("--admin", action="store_true", help="let it see and cancel every key's jobs")
    listing = actions.add_parser("list", parents=[store], help="show the keys and their budgets")
    listing.add_argument("--json", action="store_true")
    top_up = actions.add_parser("top-up", parents=[named], help="add to a key's budget")
    top_up.add_argument("--qpu-seconds", metavar="S", type=seconds, required=True)
    actions.add_parser("revoke", parents=[named], help="refuse a key from now on")
    actions.add_parser("rotate", parents=[named], help="replace a key's secret, keeping its jobs and budget")


def seconds(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected 0 or more seconds, got {text}")
    return float(text)


def run(arguments: argparse.Namespace, settings: ServiceSettings) -> None:
    with ExitStack() as stack:
        url = running_redis_url(settings)
        if url is None:  # no service runs in the state folder, so its Redis is started for this command
            redis = stack.enter_context(private_redis(settings))
            stack.callback(redis.start().stop)
            url = redis.url
        asyncio.run(_run_at(url, arguments))


async def _run_at(url: str, arguments: argparse.Namespace) -> None:
    from quanvo_service.storage.keys import REMEMBERED_SECONDS, Keys
    from quanvo_service.storage.store import visit

    async with visit(url) as store:
        report = await _act(Keys(store), arguments)
        if arguments.action != "list":
            with suppress(AccessDenied):  # a Redis too forgetful for QPU work can still hold keys
                await store.make_durable()
            await asyncio.sleep(REMEMBERED_SECONDS)
    print(report)


async def _act(keys: "Keys", arguments: argparse.Namespace) -> str:
    if arguments.action == "list":
        return wire.to_json(await keys.all()).decode() if arguments.json else _table(await keys.all())
    name = arguments.name
    if arguments.action == "top-up":
        return _table([await keys.top_up(name, arguments.qpu_seconds)])
    if arguments.action == "revoke":
        await keys.revoke(name)
        return f"The key {name} is revoked. Its queued jobs still run, unless an admin key cancels them."
    if arguments.action == "rotate":
        secret = await keys.rotate(name)
    else:
        secret = await keys.create(name, arguments.qpu_seconds, admin=arguments.admin)
    return f"This is the key {name}, shown only now. A service on this Redis now needs a key.\n{secret}"


def _table(keys: list["Key"]) -> str:
    from rich.console import Console
    from rich.table import Table

    table, console = Table("name", "state", "budget (s)", "spent", "reserved", "left", box=None), Console()
    for key in keys:
        amounts = (key.qpu_seconds, key.qpu_spent, key.qpu_reserved, key.qpu_left)
        state = "revoked" if key.revoked else "admin" if key.admin else "active"
        table.add_row(key.name, state, *(f"{n:.1f}" for n in amounts))
    with console.capture() as text:
        console.print(table)
    return text.get().rstrip()
