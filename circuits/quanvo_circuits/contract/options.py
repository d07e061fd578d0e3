"""Where and how a request runs."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal, Self, TypeAlias, cast

from pydantic import BeforeValidator, Field, StrictBool, field_validator, model_validator

from quanvo_circuits.contract.documenting import option
from quanvo_circuits.contract.errors import InvalidRequest, shown
from quanvo_circuits.contract.noise import AnyNoise, Noise, NoiseModelSpec
from quanvo_circuits.contract.target import TargetSpec
from quanvo_circuits.contract.values import Value, is_none

Provider: TypeAlias = Literal["fast", "aer", "ibm"]
Target: TypeAlias = Literal["weights", "inputs"]  # what a gradient is taken by
GradientMethod: TypeAlias = Literal["parameter-shift", "spsa", "ideal"]

MAX_SHOTS = 10_000_000
# What every circuit is lowered to. Both of Aer's methods run these, and the two-term shift rule holds for
# each of their angles. Given a parameter, Aer runs crx, cry, crz and cp at angle 0.
BASIC_GATES = (
    *("rx", "ry", "rz", "p", "u", "rxx", "ryy", "rzz", "rzx"),
    *("id", "x", "y", "z", "h", "s", "sdg", "t", "tdg", "sx", "sxdg", "cx", "cy", "cz", "ecr", "swap"),
)
_DEVICE_OPTIONS = ("qubits", "spacing", "allow_low_fidelity")
_QPU_OPTIONS = ("dynamical_decoupling", "twirling", "resilience_level", "mode", "rep_delay")
_BACKEND_NAME = re.compile(r"(fast|aer)(:\w{1,64})?|ibm:\w{1,64}", re.ASCII)


def _as_list(noise: object) -> object:
    if noise is None:
        return ()
    return (noise,) if isinstance(noise, dict | Noise | NoiseModelSpec) else noise


class BackendOptions(Value):
    """A backend's name and options, as a job carries them. They hold no URL and no secret."""

    name: str = option(
        "fast",
        "Where circuits run. fast is Quanvo's simulator and aer is Qiskit's; fast:DEVICE and aer:DEVICE "
        "add a device's layout and noise, as in fast:fake_fez; ibm:DEVICE and ibm:least_busy are real "
        "QPUs.",
        examples=["fast", "aer", "fast:fake_fez", "ibm:ibm_fez"],
    )
    shots: int | None = option(
        None,
        "How often each circuit is sampled. A QPU needs shots.",
        "none, which gives exact expectations",
        ge=1,
        le=MAX_SHOTS,
    )
    noise: Annotated[
        tuple[AnyNoise, ...],
        Field(max_length=16),
        BeforeValidator(_as_list, json_schema_input_type=AnyNoise | list[AnyNoise] | None),
    ] = option(
        (), "Noise that a simulator adds: a channel, one of Aer's noise models, or a list of these.", "none"
    )
    target: TargetSpec | None = option(
        None,
        "A chip of your own for fast or aer to simulate, such as a Qiskit backend or target.",
        exclude_if=is_none,
    )
    plan: Literal["shared", "literal"] = option(
        "shared",
        "How Quanv1d is measured. With shared, two circuits for each patch serve all filters and their "
        "weight gradients. With literal, each filter's circuit runs gate for gate.",
    )
    input_gradient: GradientMethod = option(
        "parameter-shift",
        "How the inputs get their gradient. parameter-shift is unbiased and takes two circuits a gate; "
        "spsa takes two a random direction; ideal takes none, and simulates the gradient without noise.",
        "parameter-shift, but ideal when quanvo.train samples on fast",
    )
    weight_gradient: Literal["parameter-shift", "spsa"] = option(
        "parameter-shift",
        "How the weights get their gradient, where the shared plan does not give it for free: "
        "parameter-shift or spsa.",
    )
    spsa_directions: int = option(
        1, "How many random directions spsa averages for each patch.", ge=1, le=4096
    )
    mitigation: Literal["none", "readout", "response"] = option(
        "none",
        "Correct a device's bias. readout undoes the calibrated readout error; response runs known probe "
        "patches in each job, and fits each region's whole response to them.",
        "none, but a trained model takes its own default_mitigation",
    )
    probes: int | None = option(
        None,
        "The probe patches for each region under response mitigation.",
        "16, and more under 1,000 shots; the narrow network takes fewer",
        ge=3,
        le=4096,
    )
    packing: StrictBool | None = option(
        None,
        "Run many patches side by side on a device, each in its own region of qubits. Without it only the "
        "best region is used.",
        "on whenever there are shots",
    )
    spacing: int = option(0, "The idle qubits between packed regions, against crosstalk.", ge=0, le=16)
    qubits: tuple[Annotated[int, Field(ge=0)], ...] | None = option(
        None,
        "The physical qubits of the one region to use, in the order of the wires. This turns packing off.",
        "the best regions",
        min_length=1,
        max_length=256,
    )
    allow_low_fidelity: StrictBool = option(
        False, "Run a circuit even if the device's noise would leave it no signal."
    )
    dynamical_decoupling: Literal["XX", "XpXm", "XY4"] | None = option(
        None, "The pulse sequence that protects idle qubits: XX, XpXm or XY4. QPU only."
    )
    twirling: StrictBool = option(
        False, "Twirl gates and measurements, which rounds the shots up to whole twirls. QPU only."
    )
    resilience_level: Literal[0, 1, 2] | None = option(
        None,
        "Use IBM's Estimator with its corrections, in place of mitigation. Level 1 adds a calibration "
        "circuit to each job, and 2 also triples the circuits. QPU only.",
        "none, which uses IBM's Sampler",
    )
    mode: Literal["job", "batch"] = option(
        "job", "IBM's execution mode. batch groups the IBM jobs that make up one Quanvo job. QPU only."
    )
    rep_delay: float | None = option(
        None,
        "The seconds between executions, such as 100e-6. A shorter delay is cheaper, but leaves qubits "
        "less time to relax. QPU only.",
        "the device's own",
        ge=0,
    )
    seed: int | None = option(None, "Makes the shot noise repeat.", "a random seed", ge=0, lt=2**63)
    max_qpu_seconds: float | None = option(
        None, "The most QPU time that all the jobs of a run may take together. A QPU needs this cap.", gt=0
    )

    @field_validator("name")
    @classmethod
    def _known_name(cls, name: str) -> str:
        if not _BACKEND_NAME.fullmatch(name):
            raise ValueError(
                f"unknown backend {shown(name)}; the choices are fast, aer, fast:DEVICE, aer:DEVICE "
                "and ibm:DEVICE"
            )
        return name

    @field_validator("mode", mode="before")
    @classmethod
    def _no_session(cls, mode: object) -> object:
        if mode == "session":
            raise ValueError('a session bills wall time, which no cap can limit; use "job" or "batch"')
        return mode

    @field_validator("shots", mode="before")
    @classmethod
    def _shots_are_no_switch(cls, shots: object) -> object:
        if isinstance(shots, bool):
            raise ValueError(f"expected a number, such as 1000, or none for exact values, got {shots}")
        return shots

    @model_validator(mode="after")
    def _options_suit_the_backend(self) -> Self:
        if self.target and ":" in self.name:
            remedy = 'Give a target to "fast" or "aer" alone.'
            raise InvalidRequest("target", f"{self.name!r} names a device already", remedy)
        if sum(isinstance(item, NoiseModelSpec) for item in self.noise) + bool(self.device) > 1:
            problem = "a noise model cannot be combined with a device or with another model"
            raise InvalidRequest("noise", problem, "Use one of them. Plain channels can be added to either.")
        if self.device is None:
            remedy = f"Name a device, as in '{self.name}:fake_fez', or give a target."
            self._refuse(_DEVICE_OPTIONS, f"{self.name!r} has no physical qubits", remedy)
        if not self.on_qpu:
            self._refuse(_QPU_OPTIONS, "only a QPU has this option", "Remove it, or use 'ibm:DEVICE'.")
            return self
        self._refuse(["noise"], "a QPU has only its own noise", "Remove it, or use a simulator.")
        if self.shots is None:
            raise InvalidRequest("shots", "a QPU gives no exact values", "Set shots, for example to 1000.")
        if self.device == "least_busy":
            self._refuse(["qubits"], "qubit numbers belong to one device", "Name the device.")
        return self

    @model_validator(mode="after")
    def _options_suit_each_other(self) -> Self:
        if not self._packs_with_shots:
            needs = "Packing needs a device, and no `qubits`."
            if self.packing:
                raise InvalidRequest("packing", "there is nothing to pack", needs)
            self._refuse(["spacing"], "without packing there is only one region", needs)
        if self.qubits and len(set(self.qubits)) < len(self.qubits):
            raise InvalidRequest(
                "qubits", f"a qubit is named twice in {shown(list(self.qubits))}", "Name each once."
            )
        if self.mitigation != "response":
            self._refuse(["probes"], 'only "response" mitigation runs probes', "Set it, or remove them.")
        if "spsa" not in (self.input_gradient, self.weight_gradient):
            remedy = 'Set input_gradient or weight_gradient to "spsa".'
            self._refuse(["spsa_directions"], "no gradient uses SPSA", remedy)
        if self.resilience_level is not None and self.mitigation != "none":
            problem = "a resilience level leaves the correction to IBM"
            raise InvalidRequest("mitigation", problem, "Use one of the two.", self.mitigation)
        return self

    def _refuse(self, fields: Iterable[str], problem: str, remedy: str) -> None:
        """Raise if any of the fields is off its default."""
        given = self.model_fields_set
        for field in fields:
            if field in given and getattr(self, field) != type(self).model_fields[field].default:
                raise InvalidRequest(field, problem, remedy)

    @property
    def provider(self) -> Provider:
        return cast(Provider, self.name.partition(":")[0])

    @property
    def on_qpu(self) -> bool:
        """Whether the work runs on IBM's hardware, and so costs QPU time."""
        return self.provider == "ibm"

    @property
    def device(self) -> str | None:
        """The name of the device, which is "target" for a user's own chip."""
        return "target" if self.target else self.name.partition(":")[2] or None

    @property
    def _packs_with_shots(self) -> bool:
        return bool(self.device and self.packing is not False and not self.qubits)

    @property
    def packed(self) -> bool:
        return bool(self.shots) and self._packs_with_shots

    @property
    def unmitigated_noise(self) -> tuple[AnyNoise, ...]:
        """The channels whose effect is still in the corrected means."""
        if self.mitigation == "response":
            return ()
        return tuple(noise for noise in self.noise if noise.channel != self.mitigation)

    @property
    def gate_noise(self) -> tuple[AnyNoise, ...]:
        return tuple(noise for noise in self.noise if noise.at == "gates")

    @property
    def has_ideal_gates(self) -> bool:
        return self.device is None and not self.gate_noise

    @property
    def is_plain_fast(self) -> bool:
        """Whether this is `fast` with ideal gates and no mitigation, where closed forms replace circuits."""
        return self.provider == "fast" and self.has_ideal_gates and self.mitigation == "none"

    def gradient_method(self, target: Target) -> GradientMethod:
        return self.input_gradient if target == "inputs" else self.weight_gradient

    def job_gradients(self, targets: Iterable[Target]) -> tuple[Target, ...]:
        """Select the gradients that cost circuits on this backend. The others are simulated without noise."""
        return tuple(target for target in targets if self.gradient_method(target) != "ideal")
