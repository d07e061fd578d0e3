"""Where and how a request runs."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, StrictBool, field_validator, model_validator

from quanvo_circuits.errors import InvalidRequest, shown
from quanvo_circuits.values import Value

MAX_SHOTS = 10_000_000
_BACKEND_NAME = re.compile(r"(fast|aer)(:\w{1,64})?|ibm:\w{1,64}", re.ASCII)


class Noise(Value):
    """A one-wire channel that acts with probability `p`, before measurement or after every gate."""

    channel: Literal["depolarizing", "amplitude_damping", "phase_flip", "bit_flip", "readout"]
    p: float = Field(ge=0, le=1)
    at: Literal["end", "gates"] = "end"

    @model_validator(mode="after")
    def _readout_acts_at_the_end(self) -> Self:
        if self.channel == "readout" and self.at == "gates":
            raise InvalidRequest("at", "readout error touches no gate", 'Use "end".', self.at)
        return self


def _as_list(noise: object) -> object:
    if noise is None:
        return ()
    return (noise,) if isinstance(noise, dict | Noise) else noise


class BackendOptions(Value):
    """A backend's name and options. Holds no URL and no secret."""

    name: str = Field("fast", description="fast, aer, fast:DEVICE, aer:DEVICE, ibm:DEVICE or ibm:least_busy")
    shots: int | None = Field(None, ge=1, le=MAX_SHOTS, description="Per circuit; null is exact")
    noise: Annotated[
        tuple[Noise, ...],
        Field(max_length=16),
        BeforeValidator(_as_list, json_schema_input_type=Noise | list[Noise] | None),
    ] = ()
    plan: Literal["shared", "literal"] = "shared"
    input_gradient: Literal["parameter-shift", "spsa", "ideal"] = "parameter-shift"
    weight_gradient: Literal["parameter-shift", "spsa"] = "parameter-shift"
    spsa_directions: int = Field(1, ge=1, le=4096)
    mitigation: Literal["none", "readout", "response"] = "none"
    packing: StrictBool | None = Field(None, description="null packs a device whenever there are shots")
    qubits: tuple[Annotated[int, Field(ge=0)], ...] | None = Field(None, min_length=1, max_length=256)
    seed: int | None = Field(None, ge=0, lt=2**63)
    max_qpu_seconds: float | None = Field(None, gt=0)

    @field_validator("name")
    @classmethod
    def _known_name(cls, name: str) -> str:
        if not _BACKEND_NAME.fullmatch(name):
            raise ValueError(
                f"unknown backend {shown(name)}; the choices are fast, aer, fast:DEVICE, aer:DEVICE "
                "and ibm:DEVICE"
            )
        return name

    @model_validator(mode="after")
    def _options_suit_the_backend(self) -> Self:
        if self.qubits is not None and self.device is None:
            remedy = f"Name a device, as in '{self.name}:fake_fez'."
            raise InvalidRequest("qubits", f"{self.name!r} has no physical qubits", remedy)
        if self.provider == "ibm" and self.noise:
            raise InvalidRequest("noise", "a QPU has only its own noise", "Remove it, or use a simulator.")
        return self

    @property
    def provider(self) -> str:
        return self.name.partition(":")[0]

    @property
    def device(self) -> str | None:
        return self.name.partition(":")[2] or None

    @property
    def gate_noise(self) -> tuple[Noise, ...]:
        return tuple(noise for noise in self.noise if noise.at == "gates")

    @property
    def has_ideal_gates(self) -> bool:
        return self.device is None and not self.gate_noise
