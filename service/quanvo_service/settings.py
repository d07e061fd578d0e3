"""The service's settings. Each is also the environment variable QUANVO_<NAME>."""

import os
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from quanvo_circuits.contract.documenting import option
from quanvo_circuits.contract.errors import QuanvoError
from quanvo_circuits.wire import MAX_NESTING

MIB = 2**20
MEMORY_URL = "memory://quanvo"


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class FromEnvironment(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="QUANVO_", env_ignore_empty=True, frozen=True)

    @classmethod
    def load(cls, **given: Any) -> Self:
        """Read the environment's settings, overridden by those given that are not None."""
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]  # without its value, which may be a secret
            variable = f"{cls.model_config['env_prefix']}{first['loc'][0]}".upper()
            raise QuanvoError(
                f"the setting {first['loc'][0]} is wrong ({variable}): {first['msg']}"
            ) from None


class ServiceSettings(FromEnvironment):
    """The settings of `quanvo serve` and `quanvo worker`. A limit names the HTTP status of its refusal."""

    host: str = option("127.0.0.1", "The address to listen on. Any but loopback needs API keys.")
    port: int = option(8000, "The port to listen on; 0 picks a free one.", ge=0, le=65535)
    tls_cert: Path | None = option(None, "Serve HTTPS with this PEM certificate chain.")
    tls_key: Path | None = option(None, "The certificate's private key, unless the same file holds it.")
    state_dir: Path = option(
        Path("~/.local/state/quanvo"), "The folder of the private Redis, which one service at a time can use."
    )
    redis_url: str | None = option(
        None,
        "Use this Redis: version 7 or later, with maxmemory-policy noeviction.",
        "a private one",
        repr=False,
        pattern=r"^(redis|rediss|unix|memory)://",
    )
    in_memory: bool = option(False, "Run without Redis. Nothing is kept, and QPU work is refused.")
    workers: NonNegativeInt = option(
        _usable_cores(), "The number of simulator processes.", "one for each core"
    )
    hardware_worker: bool = option(True, "Start the worker that sends jobs to IBM.")
    admin_key: str | None = option(
        None,
        "A secret of 16 characters or more that becomes an admin's API key at start-up.",
        min_length=16,
        repr=False,
    )
    log_level: Literal["debug", "info", "warning", "error"] = option(
        "info", "The least severe messages to log: debug, info, warning or error."
    )

    redis_max_bytes: PositiveInt = option(
        4096 * MIB,
        "The memory of the private Redis. Jobs are refused from 80% of any Redis's limit (503).",
        "4 GiB",
    )
    redis_dir: Path | None = option(
        None, "The folder of your own Redis, so that jobs that would fill its disk are refused."
    )
    manage_fsync: bool = option(
        False,
        "Have your own Redis sync to disk whenever paid work or a key is written, as the private one does.",
    )

    max_body_bytes: PositiveInt = option(64 * MIB, "The largest request body (413).", "64 MiB")
    max_json_bytes: PositiveInt = option(
        16 * MIB, "The largest JSON body, or header of a binary one (413).", "16 MiB"
    )
    max_json_lists: PositiveInt = option(1_000_000, "The most lists and objects in a body's JSON (422).")
    max_values: PositiveInt = option(250_000, "The most values in a body, outside its arrays (422).")
    max_nesting: int = option(MAX_NESTING, "The deepest nesting in a body (422).", ge=6, le=100)
    max_patches: PositiveInt = option(2_000_000, "The most patches in a job (422).")
    max_qubits: PositiveInt = option(
        1024, "The most qubits in a circuit (422). Each backend has its own, lower limit."
    )
    max_gates: PositiveInt = option(
        200_000,
        "The most weights of a built-in circuit, or gates of a custom one, which never has over 20,000 "
        "(422).",
    )
    max_shots: PositiveInt = option(1_000_000, "The most shots for a circuit (422).")
    max_result_bytes: PositiveInt = option(
        256 * MIB, "The largest result, at 8 bytes a number (422).", "256 MiB"
    )
    max_work_seconds: PositiveFloat = option(
        3600, "The longest estimated time of a simulator job on one core (422)."
    )
    max_patch_seconds: PositiveFloat = option(
        600, "The longest estimated time of one patch, which cannot be split (422)."
    )
    max_upload_bytes: PositiveInt = option(
        256 * MIB, "The size of the bodies that one key may send at once (429).", "256 MiB"
    )
    max_download_bytes: PositiveInt = option(
        128 * MIB,
        "The size of the results that one key may fetch at once; all keys may fetch four times this. A "
        "lone result may be larger. Others wait for stall_seconds (503).",
        "128 MiB",
    )
    kept_patches_bytes: NonNegativeInt = option(
        128 * MIB,
        "The patches that the API keeps, so that a backward job need not send them again.",
        "128 MiB",
    )
    # quanvo_circuits reads this one from the environment itself.
    cache_bytes: NonNegativeInt = option(
        512 * MIB, "The compiled circuits that each computing process keeps.", "512 MiB"
    )
    api_cache_bytes: NonNegativeInt = option(
        128 * MIB,
        "The compiled circuits that the API keeps. A large heap would slow its garbage collection.",
        "128 MiB",
    )
    max_queued_jobs: PositiveInt = option(1000, "The most queued and running jobs of one key (429).")
    max_queued_bytes: PositiveInt = option(
        1024 * MIB,
        "The size of one key's queued requests, and of its results that are not fetched yet (429).",
        "1 GiB",
    )

    part_seconds: PositiveFloat = option(
        1, "The rough computing time of the parts into which a simulator job is cut."
    )
    time_limit_seconds: PositiveFloat = option(4 * 3600, "The computing time after which a job is stopped.")
    max_attempts: PositiveInt = option(5, "How often a part may crash its process before its job fails.")
    lease_seconds: PositiveFloat = option(10, "How long after a worker is lost its parts run again.")
    stall_seconds: PositiveFloat = option(
        30,
        "How long a connection or a computing process may make no progress before it is dropped or replaced.",
    )
    drain_seconds: PositiveFloat = option(20, "How long workers get at shutdown to finish the parts in hand.")
    result_ttl_seconds: PositiveFloat = option(
        3600, "How long a simulator job stays after it ends. A QPU job stays until it is deleted."
    )
    history_jobs: PositiveInt = option(1000, "The most fetched simulator jobs that stay for each key.")
    history_runs: PositiveInt = option(100, "The most runs without jobs that stay for each key.")
    history_bytes: PositiveInt = option(
        64 * MIB, "The size of the fetched simulator results that stay for each key.", "64 MiB"
    )

    def environment(self) -> dict[str, str]:
        """Return the environment that gives a child process these settings."""
        return {**os.environ, **{f"QUANVO_{k.upper()}": "" if v is None else str(v) for k, v in self}}
