"""A backend as Qiskit's Sampler."""

from collections.abc import Iterable
from functools import partial

import numpy as np
from qiskit.primitives import (
    BaseSamplerV2,
    BitArray,
    DataBin,
    PrimitiveJob,
    PrimitiveResult,
    SamplerPubResult,
)
from qiskit.primitives.containers import SamplerPubLike
from qiskit.primitives.containers.sampler_pub import SamplerPub

from quanvo._backend import Backend, as_backend
from quanvo.interop import pubs as merging
from quanvo.interop.pubs import Template
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.errors import InvalidRequest

DEFAULT_SHOTS = 1024


class Sampler(BaseSamplerV2):
    """Runs Sampler pubs on `backend`, in one job for each circuit and number of shots.

    The shots are the pub's, else those given to `run`, else the backend's, else 1,024.

    >>> from qiskit import QuantumCircuit
    >>> circuit = QuantumCircuit(2)
    >>> _ = circuit.x(0), circuit.measure_all()
    >>> Sampler("fast").run([circuit], shots=10).result()[0].data.meas.get_counts()
    {'01': 10}
    """

    def __init__(self, backend: Backend | str | None = None) -> None:
        self.backend = as_backend(backend)

    @property
    def default_shots(self) -> int:
        return self.backend.options.shots or DEFAULT_SHOTS

    def run(self, pubs: Iterable[SamplerPubLike], *, shots: int | None = None) -> PrimitiveJob:
        coerced = [SamplerPub.coerce(pub, self.default_shots if shots is None else shots) for pub in pubs]
        templates = merging.templates_for(pub.circuit for pub in coerced)
        rows = []
        for position, (pub, template) in enumerate(zip(coerced, templates, strict=True)):
            if not template.measured:
                remedy = "Call its `measure_all()`."
                raise InvalidRequest(f"pubs[{position}]", "the circuit measures nothing", remedy)
            parameters = template.parameters
            rows.append(pub.parameter_values.as_array(parameters).reshape(pub.size, len(parameters)))
        groups = merging.positions_by_key(zip(templates, (pub.shots for pub in coerced), strict=True))
        streams = [self.backend.next_stream() for _ in groups]
        return merging.started(partial(self._run, coerced, rows, groups, streams))

    def _run(
        self,
        pubs: list[SamplerPub],
        rows: list[Array],
        groups: dict[tuple[Template, int], list[int]],
        streams: list[int],
    ) -> PrimitiveResult:
        results = {}
        for ((template, shots), positions), stream in zip(groups.items(), streams, strict=True):
            registers = self._sample(template, np.concatenate([rows[at] for at in positions]), shots, stream)
            start = 0
            for position in positions:
                pub = pubs[position]
                own, start = slice(start, start + pub.size), start + pub.size
                data = {
                    name: BitArray(packed[own].reshape(*pub.shape, *packed.shape[1:]), bits)
                    for name, (packed, bits) in registers.items()
                }
                metadata = {"shots": shots, "circuit_metadata": pub.circuit.metadata}
                results[position] = SamplerPubResult(DataBin(**data, shape=pub.shape), metadata)
        return PrimitiveResult([results[position] for position in range(len(pubs))], {"version": 2})

    def _sample(
        self, template: Template, rows: Array, shots: int, stream: int
    ) -> dict[str, tuple[Array, int]]:
        """For each register: its big-endian bytes, shape (rows, shots, bytes), and its count of bits."""
        qubits = tuple(sorted(set(template.measured.values())))
        samples = np.empty((0, shots), np.int64)
        if len(rows):
            identity = (("I" * template.circuit.num_qubits, 1.0),)  # no expectation is wanted
            options = self.backend.options.parse(dict(self.backend.options, shots=shots))
            spec = template.spec((identity,), measure=qubits)
            samples = np.asarray(
                self.backend.run(spec, rows, stream=stream, backend=options, samples=True).samples
            )
        registers = {}
        for register in template.circuit.cregs:
            packed = np.zeros((*samples.shape, -(-register.size // 8)), np.uint8)
            for bit, clbit in enumerate(register):
                if clbit in template.measured:
                    values = (samples >> qubits.index(template.measured[clbit])).astype(np.uint8) & 1
                    packed[..., -1 - bit // 8] |= values << bit % 8
            registers[register.name] = packed, register.size
        return registers
