"""A backend as Qiskit's Sampler."""

import warnings
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
from qiskit.primitives import BaseSamplerV2, BitArray, DataBin, PrimitiveJob, SamplerPubResult
from qiskit.primitives.containers import SamplerPubLike
from qiskit.primitives.containers.sampler_pub import SamplerPub

from quanvo._backend import Backend, as_backend
from quanvo.interop import pubs as merging
from quanvo.interop.pubs import Template
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.gates.outcomes import sample_bits

DEFAULT_SHOTS = 1024


class _Registers(DataBin):
    """A pub's registers. If none is named `meas`, that attribute gives the bits of all of them, joined.

    `SamplerQNN` looks for it, and without it silently gives every row the mean of the whole batch.
    """

    def __getattr__(self, name: str) -> BitArray:
        if name != "meas":
            raise AttributeError(f"the circuit has no register {name!r}")
        return BitArray.concatenate_bits(list(self.values()))


class Sampler(BaseSamplerV2):
    """Qiskit's `BaseSamplerV2` on any Quanvo backend, for `SamplerQNN`, `VQC` or your own code.

    Pubs with equal circuits and shots become one job. The shots are raw, so a backend with `mitigation` or
    `resilience_level` is refused. A result holds only registers, and a measured bit outside them gets a
    warning. If no register is named `meas`, `data.meas` gives all of them joined.

    Args:
        backend: A `Backend` or its name. The default is `fast`.

    Examples:
        >>> import quanvo
        >>> from qiskit import QuantumCircuit
        >>> circuit = QuantumCircuit(2)
        >>> _ = circuit.x(0), circuit.measure_all()
        >>> quanvo.Sampler("fast").run([circuit], shots=10).result()[0].data.meas.get_counts()
        {'01': 10}
    """

    def __init__(self, backend: Backend | str | None = None) -> None:
        self.backend = as_backend(backend)

    @property
    def default_shots(self) -> int:
        """The backend's shots, or 1,024 if it has none."""
        shots = self.backend.options.shots
        return shots if isinstance(shots, int) else DEFAULT_SHOTS

    def run(self, pubs: Iterable[SamplerPubLike], *, shots: int | None = None) -> PrimitiveJob:
        """Sample each pub with its own shots, or else with `shots`, or else with `default_shots`."""
        coerced = [SamplerPub.coerce(pub, self.default_shots if shots is None else shots) for pub in pubs]
        templates = merging.templates_for(pub.circuit for pub in coerced)
        for position, template in enumerate(templates):
            _check_measurements(template, f"pubs[{position}]")
        pairs = zip(coerced, (template.parameters for template in templates), strict=True)
        rows = [pub.parameter_values.as_array(names).reshape(pub.size, len(names)) for pub, names in pairs]
        keys = zip(templates, (pub.shots for pub in coerced), strict=True)
        return merging.started(self.backend, keys, partial(self._answer, coerced, rows))

    def _answer(
        self,
        pubs: list[SamplerPub],
        rows: list[Array],
        template: Template,
        shots: int,
        positions: list[int],
        stream: int,
    ) -> Iterator[SamplerPubResult]:
        registers = self._sample(template, np.concatenate([rows[at] for at in positions]), shots, stream)
        start = 0
        for pub in (pubs[at] for at in positions):
            own, start = slice(start, start + pub.size), start + pub.size
            data = {
                name: BitArray(packed[own].reshape(*pub.shape, *packed.shape[1:]), bits)
                for name, (packed, bits) in registers.items()
            }
            metadata = {"shots": shots, "circuit_metadata": pub.circuit.metadata}
            yield SamplerPubResult(_Registers(**data, shape=pub.shape), metadata)

    def _sample(
        self, template: Template, rows: Array, shots: int, stream: int
    ) -> dict[str, tuple[Array, int]]:
        """Run one job. Each register gets its big-endian bytes (rows, shots, bytes) and count of bits."""
        qubits = tuple(sorted(set(template.measured.values())))
        bits = [np.empty((0, shots), np.uint8)] * len(qubits)
        if len(rows):
            identity = (("I" * template.circuit.num_qubits, 1.0),)  # no expectation is wanted
            options = self.backend.options.parse(dict(self.backend.options, shots=shots))
            spec = template.spec((identity,), measure=qubits)
            result = self.backend.run(spec, rows, stream=stream, backend=options, samples=True)
            bits = sample_bits(np.asarray(result.samples), len(qubits))
        registers, of_qubit = {}, dict(zip(qubits, bits, strict=True))
        for register in template.circuit.cregs:
            packed = np.zeros((len(rows), shots, -(-register.size // 8)), np.uint8)
            for bit, clbit in enumerate(register):
                if clbit in template.measured:
                    packed[..., -1 - bit // 8] |= of_qubit[template.measured[clbit]] << bit % 8
            registers[register.name] = packed, register.size
        return registers


def _check_measurements(template: Template, field: str) -> None:
    if not template.measured:
        raise InvalidRequest(field, "the circuit measures nothing", "Call its `measure_all()`.")
    lost = template.measured.keys() - {clbit for register in template.circuit.cregs for clbit in register}
    remedy = "Measure into a ClassicalRegister, since a result holds only registers."
    if len(lost) == len(template.measured):
        raise InvalidRequest(field, "every measured bit is outside any register", remedy)
    if lost:
        warnings.warn(f"{field}: {len(lost)} measured bits are outside any register. {remedy}", stacklevel=3)
