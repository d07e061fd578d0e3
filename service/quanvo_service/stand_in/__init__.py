"""IBM Quantum's API on loopback, for the unmodified qiskit-ibm-runtime client.

It proves the client's side of the conversation, not IBM's own validation or a real chip's physics.
"""

from quanvo_service.stand_in.cloud import FREE_INSTANCE, PAID_INSTANCE, TOKEN
from quanvo_service.stand_in.server import Fault, StandIn
from quanvo_service.stand_in.trial import TrialService

__all__ = ["FREE_INSTANCE", "PAID_INSTANCE", "TOKEN", "Fault", "StandIn", "TrialService"]
