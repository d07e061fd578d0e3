"""Settings for IBM. Each is the environment variable QUANVO_IBM_<NAME>."""

from functools import cache

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from pydantic_settings import SettingsConfigDict

from quanvo_circuits.contract.quotes import DOLLARS_PER_MINUTE
from quanvo_service.settings import FromEnvironment


class IbmSettings(FromEnvironment):
    model_config = SettingsConfigDict(env_prefix="QUANVO_IBM_")

    api_url: str | None = Field(None, pattern=r"^https?://")
    dollars_per_minute: NonNegativeFloat = DOLLARS_PER_MINUTE
    max_executions: PositiveInt = 10_000_000
    submissions_per_minute: PositiveInt = 5
    poll_seconds: PositiveFloat = 15
    read_seconds: PositiveFloat = 120
    doubt_seconds: PositiveFloat = 900
    usage_seconds: NonNegativeFloat = 120
    calibration_seconds: PositiveFloat = 600


ibm_settings = cache(IbmSettings.load)
