"""HQD's pooling circuit."""

from collections.abc import Collection
from functools import lru_cache

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.result import Result
from quanvo_circuits.contract.specs import HqdSpec
from quanvo_circuits.gates.circuit import Circuit, Gate
from quanvo_circuits.gates.experiment import Estimate, Experiment
from quanvo_circuits.gates.readout import PERFECT, Readout
from quanvo_circuits.programs.base import Program
from quanvo_circuits.request import Target


@lru_cache(maxsize=64)
def pooling_circuit(pixels: int) -> Circuit:
    """The pixels take the first slots, and θ the rest."""
    gates = []
    for wire in range(pixels):
        if wire % 2 == 0:
            gates.append(Gate("rx", (wire,), (wire,)))
        else:
            gates += [Gate("h", (wire,)), Gate("rz", (wire,), (wire,))]
        gates.append(Gate("ry", (wire,), (pixels + wire,)))
    gates += [Gate("cx", (wire, wire + 1)) for wire in range(pixels - 1)]
    mean_z = tuple((1 << wire, 1 / pixels) for wire in range(pixels))
    return Circuit(pixels, 2 * pixels, tuple(gates), (mean_z,))


@lru_cache(maxsize=64)
def _count_register(pixels: int) -> Circuit:
    """Wires that hold, in binary, how many of the pooling circuit's wires read 1. That gives the mean Z."""
    bits = pixels.bit_length()
    mean_z = ((0, 1 - (2**bits - 1) / pixels), *((1 << bit, 2**bit / pixels) for bit in range(bits)))
    return Circuit(bits, 0, (), (mean_z,))


class _Products:
    """The pooling circuit in closed form. Numba is imported only if it runs."""

    def __init__(self, theta: Array) -> None:
        self._theta = theta.astype(np.float64)

    def estimate(
        self, patches: Array, readout: Readout, shots: int | None, seed: int, first_patch: int
    ) -> Estimate:
        from quanvo_circuits.simulators.fast.closed_forms import hqd, tiles
        from quanvo_circuits.simulators.fast.sampling.shots import sample

        patches = tiles.as_input(patches)
        if shots is None:
            means = np.empty((len(patches), 1))
            hqd.forward(tiles.Grid.of_rows(*patches.shape), patches.ravel(), self._theta, means.ravel())
            return Estimate(readout.scale * means + readout.offset)
        register = _count_register(len(self._theta))
        chances = hqd.count_probabilities(patches, self._theta, readout.flips, 2**register.wires)
        experiment = Experiment(register, patches[:, None, :0], seed, first_patch)
        return sample(experiment, chances, (PERFECT,) * register.wires, shots)

    def pullback(self, patches: Array, d_means: Array, targets: Collection[Target]) -> dict[str, Array]:
        from quanvo_circuits.simulators.fast.closed_forms import hqd, tiles

        # There is one observable, so every cotangent scales the same gradient.
        x, grid = tiles.as_input(patches).ravel(), tiles.Grid.of_rows(*patches.shape)
        d_x, d_theta = np.zeros(patches.shape), np.empty(patches.shape[::-1])
        hqd.backward(grid, x, self._theta, np.ones(len(patches)), d_x.ravel(), d_theta.ravel())
        gradients = {"inputs": ("inputs", d_x), "weights": ("theta", d_theta.T)}
        return {name: d_means * unit[:, None] for name, unit in map(gradients.__getitem__, targets)}


class Hqd(Program):
    def __init__(self, spec: HqdSpec) -> None:
        self._theta = spec.theta
        self.circuits = (pooling_circuit(spec.wires),)
        self.slots = {"inputs": range(spec.wires), "weights": range(spec.wires, 2 * spec.wires)}
        self.closed_form = _Products(spec.theta)

    def angles(self, patches: Array) -> Array:
        return np.hstack(np.broadcast_arrays(patches, self._theta), dtype=np.float64)[:, None]

    def result(self, means: Array, variances: Array) -> Result:
        return Result(expectations=means[:, 0], std_errors=np.sqrt(variances[:, 0]))

    def to_means(self, cotangents: Array) -> Array:
        return cotangents[:, :, None]

    def chain(self, patches: Array, d_angles: Array, target: Target) -> dict[str, Array]:
        d_pixels, d_theta = np.split(d_angles[:, :, 0], 2, axis=-1)
        return {"inputs": d_pixels} if target == "inputs" else {"theta": d_theta}
