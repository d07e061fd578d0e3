"""The commands that `quanvo` hands over: serve, worker and keys."""

import argparse
import sys
from typing import Any

from quanvo_circuits.contract.errors import QuanvoError
from quanvo_service.launch import key_commands, supervisor
from quanvo_service.launch.redis_server import running_redis_url
from quanvo_service.logs import configure_logs
from quanvo_service.settings import ServiceSettings


def _add_setting(parser: argparse.ArgumentParser, name: str, **details: Any) -> None:
    text = ServiceSettings.model_fields[name].description
    parser.add_argument(f"--{name.replace('_', '-')}", help=text, **details)


def _parser() -> argparse.ArgumentParser:
    epilog = "Every setting is also a QUANVO_* environment variable that the manual lists."
    store = argparse.ArgumentParser(add_help=False)
    _add_setting(store, "state_dir", metavar="D")
    _add_setting(store, "redis_url", metavar="U")
    workers = argparse.ArgumentParser(add_help=False, parents=[store])
    _add_setting(workers, "workers", metavar="N")

    parser = argparse.ArgumentParser(prog="quanvo")
    commands = parser.add_subparsers(dest="command", required=True, metavar="{serve,worker,keys}")
    about = "Run Redis, the REST API and the workers."
    serve = commands.add_parser("serve", parents=[workers], help=about, description=about, epilog=epilog)
    _add_setting(serve, "host", metavar="H")
    _add_setting(serve, "port", metavar="P")
    _add_setting(serve, "tls_cert", metavar="F")
    _add_setting(serve, "tls_key", metavar="F")
    _add_setting(serve, "in_memory", action="store_true", default=None)
    serve.add_argument("--for-one-run", action="store_true", help=argparse.SUPPRESS)
    about = "Add workers to a running service."
    worker = commands.add_parser("worker", parents=[workers], help=about, description=about, epilog=epilog)
    worker.add_argument("--hardware", action="store_true", help="serve the QPU queue, not the simulators'")
    worker.add_argument("--check", action="store_true", help="only check that this machine has such a worker")
    about = "Manage API keys and their QPU budgets."
    key_commands.add_arguments(commands.add_parser("keys", help=about, description=about), store)
    commands.add_parser("api").add_argument("listener", type=int)
    return parser


def main() -> None:
    arguments = _parser().parse_args()
    try:
        settings = ServiceSettings.load(
            **{k: v for k, v in vars(arguments).items() if k in ServiceSettings.model_fields}
        )
        configure_logs(settings.log_level, arguments.command)
        if arguments.command == "serve":
            supervisor.serve(settings, for_one_run=arguments.for_one_run)
        elif arguments.command == "keys":
            key_commands.run(arguments, settings)
        elif arguments.command == "api":
            from quanvo_service.api.server import run_api

            run_api(settings, arguments.listener)
        else:
            from quanvo_service.workers.worker import run_worker

            settings = settings.model_copy(update={"redis_url": running_redis_url(settings)})
            run_worker(settings, on_hardware=arguments.hardware, check=arguments.check)
    except QuanvoError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(supervisor.REFUSED_TO_START if arguments.command in ("api", "worker") else 1)


if __name__ == "__main__":
    main()
