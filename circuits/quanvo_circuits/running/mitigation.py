"""Corrections for readout error and for a region's whole response."""

import math
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.gates.circuit import Circuit, as_read
from quanvo_circuits.gates.experiment import Estimate
from quanvo_circuits.gates.readout import Readout
from quanvo_circuits.programs import Program
from quanvo_circuits.request import Request

MIN_SLOPE = 0.01  # below it, a correction would only amplify noise
_USUAL_PROBES = 16
_LEAST_PROBE_SHOTS = 16_000


@cached
def without_readout_error(circuit: Circuit, readouts: tuple[Readout, ...]) -> Circuit:
    """Rewrite a circuit's observables so that their noisy means are the true means of its own."""
    inverses = tuple(Readout(1 / scale, -offset / scale) for scale, offset in readouts)
    if circuit.distribution:
        return replace(circuit, distribution=circuit.distribution.after(inverses))
    return replace(circuit, observables=tuple(as_read(terms, inverses) for terms in circuit.observables))


def probe_count(options: BackendOptions) -> int:
    """Count the probes that each region runs for each circuit."""
    if options.mitigation != "response":
        return 0
    return options.probes or max(_USUAL_PROBES, math.ceil(_LEAST_PROBE_SHOTS / (options.shots or math.inf)))


def probe_angles(request: Request, program: Program, count: int) -> Array:
    """Make the probes' angles (count, copies, slots). They are alike in every job, so the fit repeats."""
    random, circuit, length = np.random.default_rng(0), request.circuit, request.patches.shape[1]
    scales = np.geomspace(0.5, 2.5, count)[:, None] * getattr(circuit, "temperature", 1)
    patches = random.standard_normal((count, length)) * scales
    scrambled = random.uniform(-np.pi, np.pi, (count, program.copies, program.circuits[0].slots))
    try:
        angles = program.angles(patches) if length and program.slots["inputs"] else scrambled
    except InvalidRequest:  # a custom circuit's expressions need not be defined for these patches
        return scrambled
    if circuit.kind != "custom":
        return angles
    # Its inputs may have any scale, and its weights may hold an observable still, which would give no slope.
    scrambled[::2] = angles[::2]
    return scrambled


class Response(NamedTuple):
    """measured = level + slope·(ideal − centre) in each region. Arrays are (regions, copies, observables)."""

    centre: Array
    level: Array
    slope: Array
    level_variance: Array
    slope_variance: Array
    covariance: Array

    @classmethod
    def fit(cls, ideal: Array, probes: Estimate, circuit: Circuit, shots: int | None) -> Self:
        """Fit measured on ideal (probes, copies, observables) by least squares. `probes` go region by region.

        The other way round, noise in the measured values would shrink every result toward the mean.
        """
        measured, centre = probes.means.reshape(-1, *ideal.shape), ideal.mean(axis=0)
        variances = 0 * measured if probes.variances is None else probes.variances.reshape(measured.shape)
        spread, mean_variance = ideal - centre, variances.mean(axis=1)
        squares = (spread**2).sum(axis=0) + 1e-20
        slope = (spread * measured).sum(axis=1) / squares
        # A slope that the probes cannot tell from 0 would blow the results up, so it is held back.
        norms = np.array([sum(c**2 for mask, c in terms if mask) for terms in circuit.observables])
        if circuit.distribution:  # each chance is a projector, whose terms all have the size 1 / outputs
            norms = np.array([1 / circuit.outputs])
        noise = np.maximum(mean_variance, norms / shots if shots else norms * 1e-14)
        least = np.clip(3 * np.sqrt(noise / squares), MIN_SLOPE, None)
        clear = (abs(slope) > least) & (norms > 0)
        weights = clear[:, None] * spread / squares
        return cls(
            np.broadcast_to(centre, slope.shape),
            measured.mean(axis=1),
            np.where(clear, slope, np.where(norms > 0, least.clip(None, 1), 1)),
            mean_variance / len(ideal),
            (weights**2 * variances).sum(axis=1),
            (weights * variances).mean(axis=1),
        )

    def invert(self, estimate: Estimate, region: Array, copy: Array) -> Estimate:
        """Undo the response. Each binding ran in its `region`, and belongs to the filter `copy`."""
        line = region * self.slope.shape[1] + copy
        own = Response(*(field.reshape(-1, field.shape[-1]).take(line, axis=0) for field in self))
        spread = (estimate.means - own.level) / own.slope
        if estimate.variances is None:
            return Estimate(own.centre + spread)
        of_fit = own.level_variance + 2 * spread * own.covariance + spread**2 * own.slope_variance
        return Estimate(own.centre + spread, (estimate.variances + of_fit) / own.slope**2)
