"""The service's settings. Each is also the environment variable QUANVO_<NAME>."""

import os
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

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
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    state_dir: Path = Path("~/.local/state/quanvo")
    redis_url: str | None = Field(None, repr=False, pattern=r"^(redis|rediss|unix|memory)://")
    in_memory: bool = False
    workers: NonNegativeInt = Field(default_factory=_usable_cores)
    hardware_worker: bool = True
    admin_key: str | None = Field(None, min_length=16, repr=False)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    redis_max_bytes: PositiveInt = 4096 * MIB
    redis_dir: Path | None = None
    manage_fsync: bool = False

    max_body_bytes: PositiveInt = 64 * MIB
    max_json_bytes: PositiveInt = 16 * MIB
    max_json_lists: PositiveInt = 1_000_000
    max_values: PositiveInt = 250_000
    max_nesting: int = Field(MAX_NESTING, ge=6, le=100)
    max_patches: PositiveInt = 2_000_000
    max_qubits: PositiveInt = 1024
    max_gates: PositiveInt = 200_000
    max_shots: PositiveInt = 1_000_000
    max_result_bytes: PositiveInt = 256 * MIB
    max_work_seconds: PositiveFloat = 3600
    max_patch_seconds: PositiveFloat = 600
    max_upload_bytes: PositiveInt = 256 * MIB
    max_download_bytes: PositiveInt = 128 * MIB
    kept_patches_bytes: NonNegativeInt = 128 * MIB
    cache_bytes: NonNegativeInt = 512 * MIB  # quanvo_circuits reads this variable in each computing process
    api_cache_bytes: NonNegativeInt = 128 * MIB  # less, since a larger heap takes longer to collect
    max_queued_jobs: PositiveInt = 1000
    max_queued_bytes: PositiveInt = 1024 * MIB

    part_seconds: PositiveFloat = 1
    time_limit_seconds: PositiveFloat = 4 * 3600
    max_attempts: PositiveInt = 5
    lease_seconds: PositiveFloat = 10
    stall_seconds: PositiveFloat = 30
    drain_seconds: PositiveFloat = 20
    result_ttl_seconds: PositiveFloat = 3600
    history_jobs: PositiveInt = 1000
    history_runs: PositiveInt = 100
    history_bytes: PositiveInt = 64 * MIB

    def environment(self) -> dict[str, str]:
        """Return the environment that gives a child process these settings."""
        return {**os.environ, **{f"QUANVO_{k.upper()}": "" if v is None else str(v) for k, v in self}}
