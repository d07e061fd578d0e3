"""A user's circuit straight on the state vector, without noise, shots, a request or a plan.

On a few qubits those cost more than the simulation. The kernels read most angles from the patch and the
weights themselves, and gates that hold only weights are multiplied once for the whole batch.
"""

import math
from collections.abc import Hashable, Iterator

import numpy as np

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.custom_spec import CustomSpec
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.expressions import Expression, affine
from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.devices.transpiling import Compiled
from quanvo_circuits.programs.custom.angles import Angles, require_defined
from quanvo_circuits.programs.custom.encoded import EncodedInputs
from quanvo_circuits.programs.custom.lowering import Lowered, lower
from quanvo_circuits.simulators.fast.engine import Engine
from quanvo_circuits.simulators.fast.simd.threads import launch
from quanvo_circuits.simulators.fast.simulator import Fast, engine_for
from quanvo_circuits.simulators.fast.statevector.engine import Schedule, state_vector
from quanvo_circuits.simulators.fast.steps import Rotation, Step, steps
from quanvo_circuits.simulators.fast.terms import LANES

_MOST_ENCODED_VALUES = 1024  # past these a job adds next to nothing, and preparing both ways takes long
_ONE = np.ones(1)


def _prepare(spec: CustomSpec, inputs: int) -> "DirectCircuit | None":
    """Prepare a circuit for patches of this length. Gives None if a job would do better, or refuse it."""
    if spec.encoding != "angle" and inputs > _MOST_ENCODED_VALUES:
        return None
    try:
        spec.check_patch_length(inputs)
        encoded = None if spec.encoding == "angle" else EncodedInputs(spec, inputs)
        encoding, is_state = encoded.encoding if encoded else None, spec.encoding == "state"
        lowered = lower(spec.structure, encoding, is_state, False, False, frozenset())
        compiled = [Fast(BackendOptions()).compiled(circuit) for circuit in lowered.circuits]
        suits = all(isinstance(engine_for(each, sampled=False).instructions, Schedule) for each in compiled)
    except InvalidRequest:
        return None
    return DirectCircuit(lowered, compiled, encoded, inputs, len(spec.weights)) if suits else None


def _all_but_weights(spec: CustomSpec, inputs: int) -> Hashable:
    return (
        spec.structure,
        spec.encoding,
        spec.temperature,
        spec.amplitudes,
        spec.inputs,
        len(spec.weights),
        inputs,
    )


direct_circuit = cached(_prepare, _all_but_weights)


class DirectCircuit:
    """Maps patches (patches, inputs) and weights to outputs, and pulls gradients back. All are float64.

    A binding is the patch, the encoding's angles, and the "curved" angles, which are not affine in the patch
    and the weights. The shared values are the weights and a 1.
    """

    def __init__(
        self,
        lowered: Lowered,
        compiled: list[Compiled],
        encoded: EncodedInputs | None,
        inputs: int,
        weights: int,
    ) -> None:
        self._encoded, self._inputs, self._outputs = encoded, inputs, int(lowered.outputs.max()) + 1
        self._first_curved = inputs + (encoded.encoding.slots if encoded else 0)
        # Each slot is a sum of terms (column, factor). A negative column is one of the shared values.
        self._terms = [[(column, 1.0)] for column in range(inputs, self._first_curved)]
        curved: list[Expression] = []
        for expression in lowered.expressions:
            if (factors := affine(expression)) is None:
                self._terms.append([(self._first_curved + len(curved), 1.0)])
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
        by_inputs = {*lowered.input_slots, *(encoded.shifted_slots if encoded else ())}
        by_weights = {*lowered.weight_slots}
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
        if not math.isfinite(patches.sum() + shared.sum()):
            return None
        if self._encoded:
            bindings = np.hstack((bindings, self._encoded.angles(patches, for_gradients=False)))
        if self._curved:
            bindings = np.hstack((bindings, self._curved.values(patches, weights)[:, 0]))
        outputs = np.zeros((len(patches), self._outputs))
        blocks = -(-len(patches) // LANES)
        for engine in self._engines:
            seconds = blocks * LANES * engine.seconds
            launch(engine.forward, blocks, seconds, bindings, outputs, _sharing(engine, shared))
        finite = math.isfinite(outputs.sum() + bindings[:, self._inputs :].sum())
        return (outputs, bindings, shared) if finite else None

    def backward(self, bindings: Array, shared: Array, d_outputs: Array, vectors: str) -> tuple[Array, Array]:
        """Give the gradients of the patches and weights. `vectors` holds "x" and "w" where needed."""
        patches, of_encoding = bindings[:, : self._inputs], slice(self._inputs, self._first_curved)
        if (encoded := self._encoded if "x" in vectors else None) and encoded.is_state:
            bindings[:, of_encoding] = encoded.angles(patches, for_gradients=True)
        d_bindings, d_shared = np.zeros((1, *bindings.shape)), np.zeros(len(shared))
        blocks = -(-len(bindings) // LANES)
        for engine in self._engines:
            arrays = bindings, d_outputs[None], d_bindings, _sharing(engine, shared)
            for part in launch(engine.backward, blocks, 3 * blocks * LANES * engine.seconds, *arrays):
                d_shared += part
        d_columns, d_weights = d_bindings.swapaxes(0, 1), d_shared[:-1]  # with an axis of one cotangent
        d_patches, d_curved = d_columns[..., : self._inputs], d_columns[..., self._first_curved :]
        if encoded:
            encoded.pullback(patches, d_columns[..., of_encoding], d_patches)
        if self._curved and "x" in vectors:
            d_patches += self._curved.pullback(patches, shared[:-1], d_curved, "x")
        if self._curved and "w" in vectors:
            by_patch = self._curved.pullback(patches, shared[:-1], d_curved, "w")
            d_weights += _checked(by_patch, d_outputs).sum(axis=(0, 1))
        return (_checked(d_patches, d_outputs) if encoded or self._curved else d_patches)[:, 0], d_weights


def _checked(gradient: Array, d_outputs: Array) -> Array:
    """Refuse a derivative that is not finite, unless the cotangent is not: a loss scaler does that."""
    return require_defined(gradient, "derivative") if np.isfinite(d_outputs).all() else gradient


def _sharing(engine: Engine, shared: Array) -> Schedule:
    return engine.instructions._replace(shared=shared)  # type: ignore[attr-defined]
