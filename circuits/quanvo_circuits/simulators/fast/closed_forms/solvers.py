"""Means, shots and gradients of the programs that offer a closed form, without running their gates."""

from collections.abc import Collection

import numpy as np

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.options import Target
from quanvo_circuits.contract.specs import HqdSpec, Quanv1dSpec
from quanvo_circuits.gates.circuit import Circuit, z_on_each
from quanvo_circuits.gates.experiment import Estimate, Experiment
from quanvo_circuits.gates.readout import PERFECT, Readout
from quanvo_circuits.gates.seeds import derive_seed
from quanvo_circuits.programs.base import ClosedForm
from quanvo_circuits.programs.hqd import pooling_circuit
from quanvo_circuits.simulators.fast.closed_forms import hqd, quanv
from quanvo_circuits.simulators.fast.closed_forms.grid import Grid
from quanvo_circuits.simulators.fast.closed_forms.tiles import as_input
from quanvo_circuits.simulators.fast.sampling.shots import sample, sampling_seconds

_NONE = np.empty(0)


def solver_for(form: ClosedForm, patches: Array) -> "Moments | Pooling":
    """Make the solver of a closed form for these patches.

    Its `means` and `sample` give a row for each patch, with the observables of all circuits side by side.
    Its `pullback` takes (patches, cotangents, observables) to noiseless gradients (patches, cotangents, …).
    """
    return Pooling(form, patches) if isinstance(form, HqdSpec) else Moments(form, patches)


class Moments:
    """Solves Quanv1D's encoding, measured in all-X and in all-Z."""

    def __init__(self, spec: Quanv1dSpec, patches: Array) -> None:
        self._temperature, self._wires, self._patches = spec.temperature, spec.wires, as_input(patches)
        identity = np.repeat(np.eye(2), spec.wires, axis=1)  # filters whose outputs are the moments
        self._arguments = Grid.of_rows(*patches.shape), self._patches.ravel(), spec.temperature, identity

    def means(self) -> Array:
        means = np.empty((2 * self._wires, len(self._patches)))
        quanv.forward(*self._arguments, _NONE, means.ravel(), _NONE)
        return means.T

    def sample(self, readout: Readout, shots: int, seed: int, first_patch: int) -> Estimate:
        circuit, settings = Circuit(self._wires, 0, (), z_on_each(range(self._wires))), []
        for index, chances in enumerate(quanv.probabilities(self._patches, self._temperature)):
            experiment = Experiment(
                circuit, self._patches[:, None, :0], derive_seed(seed, index), first_patch
            )
            estimate = sample(experiment, chances, (readout,) * self._wires, shots)
            settings.append(np.array([estimate.means, estimate.variances])[..., ::-1])  # wire 0 is highest
        return Estimate(*np.concatenate(settings, axis=-1))

    def pullback(self, d_means: Array, targets: Collection[Target]) -> dict[str, Array]:
        d_patches = np.zeros((d_means.shape[1], *self._patches.shape))
        for d_own, d_x in zip(as_input(d_means.transpose(1, 2, 0)), d_patches, strict=True):
            quanv.backward(*self._arguments, d_own.ravel(), _NONE, d_x.ravel())
        return {"inputs": d_patches.swapaxes(0, 1)}


class Pooling:
    """Solves HQD's circuit."""

    def __init__(self, spec: HqdSpec, patches: Array) -> None:
        self._theta, self._patches = spec.theta.astype(np.float64), as_input(patches)
        self._arguments = Grid.of_rows(*patches.shape), self._patches.ravel(), self._theta

    def means(self) -> Array:
        means = np.empty((len(self._patches), 1))
        hqd.forward(*self._arguments, means.ravel())
        return means

    def sample(self, readout: Readout, shots: int, seed: int, first_patch: int) -> Estimate:
        circuit = pooling_circuit(len(self._theta))
        experiment = Experiment(circuit, self._patches[:, None], seed, first_patch)
        return sample_pooling(experiment, readout, shots, self._theta)

    def pullback(self, d_means: Array, targets: Collection[Target]) -> dict[str, Array]:
        # There is one observable, so every cotangent scales the same gradient.
        d_x, d_theta = np.zeros(self._patches.shape), np.empty(self._patches.shape[::-1])
        hqd.backward(*self._arguments, np.ones(len(d_x)), d_x.ravel(), d_theta.ravel())
        gradients = {"inputs": ("inputs", d_x), "weights": ("theta", d_theta.T)}
        return {name: d_means * unit[:, None] for name, unit in map(gradients.__getitem__, targets)}


def sample_pooling(
    experiment: Experiment, readout: Readout, shots: int, theta: Array | None = None
) -> Estimate:
    """Sample HQD's circuit by the count of its wires that read 1, not by its 2**pixels outcomes.

    With a `theta` for all bindings, they hold only the pixels.
    """
    register, bindings = _count_register(experiment.circuit.wires), as_input(experiment.bindings)
    chances = hqd.count_probabilities(bindings, theta, readout.flips, 2**register.wires)
    counting = Experiment(register, bindings[:, None, :0], experiment.seed, experiment.first_row)
    return sample(counting, chances, (PERFECT,) * register.wires, shots).bounded(experiment.circuit, shots)


def pooling_seconds(pixels: int, shots: int) -> float:
    """Estimate the time of `sample_pooling` for one binding on one core."""
    return 1e-9 * pixels * (pixels + 20) + sampling_seconds(2 * pixels, shots)


@cached
def _count_register(pixels: int) -> Circuit:
    """Wires that hold, in binary, how many of the pooling circuit's wires read 1. That gives the mean Z."""
    bits = pixels.bit_length()
    mean_z = ((0, 1 - (2**bits - 1) / pixels), *((1 << bit, 2**bit / pixels) for bit in range(bits)))
    return Circuit(bits, 0, (), (mean_z,))
