"""Settings for IBM. Each is the environment variable QUANVO_IBM_<NAME>."""

from functools import cache

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from quanvo_circuits.contract.errors import QuanvoError
from quanvo_circuits.contract.quotes import DOLLARS_PER_MINUTE


class IbmSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="QUANVO_IBM_", env_ignore_empty=True, frozen=True)

    api_url: str | None = Field(None, pattern=r"^https?://")
    dollars_per_minute: NonNegativeFloat = DOLLARS_PER_MINUTE
    max_executions: PositiveInt = 10_000_000
    submissions_per_minute: PositiveInt = 5
    poll_seconds: PositiveFloat = 15
    read_seconds: PositiveFloat = 120
    doubt_seconds: PositiveFloat = 900
    usage_seconds: NonNegativeFloat = 120
    calibration_seconds: PositiveFloat = 600


@cache
def ibm_settings() -> IbmSettings:
    try:
        return IbmSettings()
    except ValidationError as error:
        first = error.errors()[0]
        raise QuanvoError(f"QUANVO_IBM_{str(first['loc'][0]).upper()} is wrong: {first['msg']}") from None
