"""qiskit-machine-learning's Estimator gradient, as one job."""

from collections.abc import Iterable, Sequence, Sized
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.providers import Options
from qiskit_machine_learning.gradients import BaseEstimatorGradient, EstimatorGradientResult

from quanvo._backend import Backend
from quanvo.interop import pubs as merging
from quanvo.interop.estimator import Estimator
from quanvo.interop.observables import ObservableLike, pauli_sum
from quanvo.interop.pubs import Template, Terms
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.errors import InvalidRequest, shown


class EstimatorGradient(BaseEstimatorGradient):
    """A gradient for qiskit-machine-learning that takes one job for each circuit, whatever the batch.

    It uses the backend's `shots` and `weight_gradient` for every parameter, and shifts only the gates of the
    parameters that are asked for. A `precision` given to `run` sets the shots as in `Estimator`, but
    `EstimatorQNN` never passes one on. It also differentiates through `raw_feature_vector`.

    Args:
        estimator: The network's `quanvo.Estimator`, or a `Backend` or its name.

    Examples:
        >>> import quanvo
        >>> from qiskit.circuit import Parameter, QuantumCircuit
        >>> from qiskit.quantum_info import SparsePauliOp
        >>> circuit = QuantumCircuit(1)
        >>> _ = circuit.ry(Parameter("w"), 0)
        >>> job = quanvo.EstimatorGradient("fast").run([circuit], [SparsePauliOp("Z")], [[1.5708]])
        >>> job.result().gradients[0].round(3)
        array([-1.])
    """

    def __init__(self, estimator: Estimator | Backend | str | None = None) -> None:
        super().__init__(estimator if isinstance(estimator, Estimator) else Estimator(estimator))

    @property
    def options(self) -> Options:
        return self._default_options

    @staticmethod
    def _validate_arguments(
        circuits: Sequence[QuantumCircuit], observables: Any, parameter_values: Any, parameters: Any
    ) -> None:
        """Check each different object once. The base class checks all anew, which outlasts the job."""
        lists = {"observables": observables, "parameter_values": parameter_values, "parameters": parameters}
        for name, given in lists.items():
            if len(given) != len(circuits):
                problem = f"expected one for each of {len(circuits)} circuits, got {len(given)}"
                raise InvalidRequest(name, problem, "Repeat a circuit to run it more than once.")
        for at, (circuit, values) in enumerate(zip(circuits, parameter_values, strict=True)):
            if not isinstance(values, Sized) or len(values) != circuit.num_parameters:
                problem = f"expected a list of {circuit.num_parameters} values, got {shown(values)}"
                raise InvalidRequest(f"parameter_values[{at}]", problem, "Give one for each parameter.")
        for circuit, observable in _different_pairs(circuits, observables):
            if (width := len(next(iter(pauli_sum(observable))))) != circuit.num_qubits:
                problem = f"one acts on {width} qubits, and its circuit has {circuit.num_qubits}"
                raise InvalidRequest("observables", problem, "Give it a letter for each qubit.")
        for circuit, listed in _different_pairs(circuits, parameters):
            if unknown := set(listed).difference(circuit.parameters):
                problem = f"the circuit has no {shown(unknown.pop())}"
                raise InvalidRequest("parameters", problem, "Take them from `circuit.parameters`.")

    def _run(
        self,
        circuits: Sequence[QuantumCircuit],
        observables: Sequence[ObservableLike],
        parameter_values: Sequence[Sequence[float]] | Array,
        parameters: Sequence[Sequence[Parameter]],
        **options: Any,
    ) -> EstimatorGradientResult:
        terms = merging.once_each(lambda item: tuple(pauli_sum(item).items()), observables)
        gradients: dict[int, Array] = {}
        shots = self._estimator.shots_for(options.get("precision"))
        for template, positions in merging.positions_by_key(merging.templates_for(circuits)).items():
            rows = np.array([parameter_values[at] for at in positions], dtype=np.float64)
            columns = _columns(template, [parameters[at] for at in positions])
            wanted = np.unique(np.concatenate(columns))
            full = self._gradients(template, rows, [terms[at] for at in positions], wanted, shots)
            gradients.update(zip(positions, map(np.ndarray.take, full, columns), strict=True))
        return EstimatorGradientResult(
            gradients=[gradients[at] for at in range(len(circuits))],
            metadata=[{"parameters": own} for own in parameters],
            options=Options(**options),
        )

    def _gradients(
        self, template: Template, rows: Array, terms: list[Terms], wanted: Array, shots: int | None
    ) -> Array:
        """Run one job for gradients with the shape of `rows`. Only the `wanted` columns are filled."""
        backend = self._estimator.backend
        observables, outputs = merging.numbered(terms)
        patches, patch_of = merging.shared_patches(rows, outputs)
        options = backend.options.replace(input_gradient=backend.options.weight_gradient, shots=shots)
        if options.weight_gradient != "spsa":  # the service refuses directions that no gradient uses
            options = options.replace(spsa_directions=1)
        # Parameters that all rows agree on can be weights, which makes the job smaller.
        encoded = not set(template.flat.amplitudes).isdisjoint(template.parameters[at] for at in wanted)
        if not encoded and (patches[:, wanted] == patches[0, wanted]).all():
            spec = template.spec(observables, tuple(wanted.tolist())).with_weights(patches[0, wanted])
            target, patches = "weights", np.delete(patches, wanted, axis=1)
        else:
            others = tuple(np.delete(np.arange(rows.shape[1]), wanted).tolist())
            spec = template.spec(observables, detached=others)
            target, wanted = "inputs", np.arange(rows.shape[1])
        result = backend.run(spec, patches, backend=options, gradients=(target,), expectations=False)
        gradients = np.zeros_like(rows)
        gradients[:, wanted] = result.gradients[target][patch_of, outputs]
        return gradients


def _columns(template: Template, parameters: list[Sequence[Parameter]]) -> list[Array]:
    """Find where each list's parameters stand among the circuit's."""
    column_of = {parameter: column for column, parameter in enumerate(template.parameters)}
    return merging.once_each(lambda listed: np.array([column_of[p] for p in listed], np.intp), parameters)


def _different_pairs(circuits: Sequence[QuantumCircuit], items: Sequence[Any]) -> Iterable[tuple[Any, Any]]:
    return {(id(one), id(other)): (one, other) for one, other in zip(circuits, items, strict=True)}.values()
