"""A user's circuit straight on the state vector, without noise, shots, a request or a plan.

On a few qubits those cost more than the simulation. The kernels read most angles from the patch and the
weights themselves, and gates that hold only weights are multiplied once for the whole batch.
"""

import math
from collections.abc import Iterator

import numpy as np

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.custom_spec import Structure
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.expressions import Expression, affine
from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.devices.transpiling import Compiled
from quanvo_circuits.programs.custom.angles import Angles, require_defined
from quanvo_circuits.programs.custom.lowering import Lowered, lower
from quanvo_circuits.simulators.fast.engine import Engine
from quanvo_circuits.simulators.fast.simd.threads import launch
from quanvo_circuits.simulators.fast.simulator import Fast, engine_for
from quanvo_circuits.simulators.fast.statevector.engine import Schedule, state_vector
from quanvo_circuits.simulators.fast.steps import Rotation, Step, steps
from quanvo_circuits.simulators.fast.terms import LANES

_ONE = np.ones(1)


@cached
def direct_circuit(structure: Structure, inputs: int, weights: int) -> "DirectCircuit | None":
    """Prepare a circuit without an encoding. Gives None if a job would do better, or would refuse it."""
    try:
        lowered = lower(structure, None, False, False, False, frozenset())
        compiled = [Fast(BackendOptions()).compiled(circuit) for circuit in lowered.circuits]
        suits = all(isinstance(engine_for(each, sampled=False).instructions, Schedule) for each in compiled)
    except InvalidRequest:
        return None
    return DirectCircuit(lowered, compiled, inputs, weights) if suits else None


class DirectCircuit:
    """Maps patches (patches, inputs) and weights to outputs, and pulls gradients back. All are float64.

    A binding is the patch, followed by the angles that are not affine. The weights are shared, with a 1 last.
    """

    def __init__(self, lowered: Lowered, compiled: list[Compiled], inputs: int, weights: int) -> None:
        self._inputs, self._outputs = inputs, int(lowered.outputs.max()) + 1
        curved: list[Expression] = []
        self._terms: list[list[tuple[int, float]]] = []  # each slot as a sum of columns of those two
        for expression in lowered.expressions:
            if (factors := affine(expression)) is None:
                self._terms.append([(inputs + len(curved), 1.0)])
                curved.append(expression)
            else:
                places = ((name or ("w", weights), factor) for name, factor in factors.items() if factor)
                self._terms.append(
                    [(at if vector == "x" else -1 - at, factor) for (vector, at), factor in places]
                )
        self._curved = Angles(curved) if curved else None

        ends = np.cumsum([circuit.outputs for circuit in lowered.circuits])
        self._engines = list(map(self._engine, compiled, np.split(lowered.outputs, ends[:-1])))
        # What jobs would have run for each patch: forward, and backward for each choice of gradients.
        self.circuits = len(compiled)
        by_inputs, by_weights = set(lowered.input_slots), set(lowered.weight_slots)
        wanted = {
            ("inputs",): by_inputs,
            ("weights",): by_weights,
            ("weights", "inputs"): by_inputs | by_weights,
        }
        self.shifted_circuits: dict[tuple[str, ...], int] = {
            targets: sum(2 * len(slots & circuit.used_slots) for circuit in lowered.circuits)
            for targets, slots in wanted.items()
        }

    def _engine(self, compiled: Compiled, outputs: Array) -> Engine:
        """Build an engine that adds each of the circuit's means to its output."""
        engine = state_vector(
            compiled.marginal, compiled.source.distribution is not None, self._steps(compiled)
        )
        schedule: Schedule = engine.instructions  # type: ignore[assignment]
        terms = schedule.outputs._replace(columns=outputs[schedule.outputs.columns].astype(np.uint32))
        return engine._replace(instructions=schedule._replace(outputs=terms))

    def _steps(self, compiled: Compiled) -> Iterator[Step]:
        for step in steps(compiled, only_cx_cz=True):
            if isinstance(step, Rotation):
                for column, factor in self._terms[step.slot]:
                    yield step._replace(slot=column, scale=step.scale * factor)
            else:
                yield step

    def forward(self, patches: Array, weights: Array) -> tuple[Array, Array, Array] | None:
        """Give the outputs, and the bindings and shared values for `backward`. None if one is not finite."""
        bindings, shared = patches, np.concatenate((weights, _ONE))
        if self._curved:
            bindings = np.concatenate((patches, self._curved.values(patches, weights)[:, 0]), axis=1)
        outputs = np.zeros((len(patches), self._outputs))
        blocks = -(-len(patches) // LANES)
        for engine in self._engines:
            seconds = blocks * LANES * engine.seconds
            launch(engine.forward, blocks, seconds, bindings, outputs, _sharing(engine, shared))
        finite = math.isfinite(np.add.reduce(np.concatenate((bindings, shared, outputs), axis=None)))
        return (outputs, bindings, shared) if finite else None

    def backward(self, bindings: Array, shared: Array, d_outputs: Array, vectors: str) -> tuple[Array, Array]:
        """Give the gradients of the patches and weights. `vectors` holds "x" and "w" where needed."""
        d_bindings, d_shared = np.zeros((1, *bindings.shape)), np.zeros(len(shared))
        blocks = -(-len(bindings) // LANES)
        for engine in self._engines:
            arrays = bindings, d_outputs[None], d_bindings, _sharing(engine, shared)
            for part in launch(engine.backward, blocks, 3 * blocks * LANES * engine.seconds, *arrays):
                d_shared += part
        gradients = {"x": d_bindings[0, :, : self._inputs], "w": d_shared[:-1]}
        for vector in vectors if self._curved else "":
            d_curved = d_bindings[0, :, None, self._inputs :]
            more = self._curved.pullback(bindings[:, : self._inputs], shared[:-1], d_curved, vector)  # type: ignore[union-attr]
            if np.isfinite(d_outputs).all():  # a loss scaler overflows on purpose
                require_defined(more, "derivative")
            gradients[vector] += more[:, 0] if vector == "x" else more[:, 0].sum(axis=0)
        return gradients["x"], gradients["w"]


def _sharing(engine: Engine, shared: Array) -> Schedule:
    return engine.instructions._replace(shared=shared)  # type: ignore[attr-defined]
