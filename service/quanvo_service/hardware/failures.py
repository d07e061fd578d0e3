"""How a call to IBM can fail. The classes differ in what is safe to do next."""

from quanvo_circuits.contract.errors import QuanvoError


class ProviderError(QuanvoError):
    """The call failed and started no job. It can be repeated."""


class Rejected(ProviderError):
    """The call started no job, and repeating it would not help."""


class UnknownJob(ProviderError):
    """IBM has no job of this id."""


class MaybeAccepted(ProviderError):
    """A submission left this machine and no clear answer came back. It must not be repeated."""
