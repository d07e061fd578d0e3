"""Settings for IBM. Each is the environment variable QUANVO_IBM_<NAME>."""

from functools import cache

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from pydantic_settings import SettingsConfigDict

from quanvo_circuits.contract.documenting import option
from quanvo_circuits.contract.quotes import DOLLARS_PER_MINUTE, MAX_EXECUTIONS
from quanvo_service.settings import FromEnvironment


class IbmSettings(FromEnvironment):
    """How the service talks to IBM."""

    model_config = SettingsConfigDict(env_prefix="QUANVO_IBM_")

    api_url: str | None = option(
        None,
        "Another base URL for the Runtime API, for private endpoints and tests.",
        "IBM's",
        pattern=r"^https?://",
    )
    dollars_per_minute: NonNegativeFloat = option(DOLLARS_PER_MINUTE, "The price of QPU time in quotes.")
    max_executions: PositiveInt = option(MAX_EXECUTIONS, "The most circuits × shots in one IBM job.")
    submissions_per_minute: PositiveInt = option(
        5, "The most IBM jobs that all workers together submit in a minute."
    )
    poll_seconds: PositiveFloat = option(15, "The longest pause between looks at a job.")
    read_seconds: PositiveFloat = option(120, "How long a reply or an upload may stall.")
    doubt_seconds: PositiveFloat = option(
        900, "How long to search for a submitted job that IBM does not show."
    )
    usage_seconds: NonNegativeFloat = option(120, "How long a result waits for IBM's figure of its usage.")
    calibration_seconds: PositiveFloat = option(600, "How long a device's calibration is reused.")


ibm_settings = cache(IbmSettings.load)
