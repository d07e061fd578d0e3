"""The share of a standard error that comes from packing.

A patch meets another region each time that it runs, and regions differ. Each gives
measured = offset + slope × ideal, so the calibration's spread of those lines gives the spread of an output.
A QPU's regions differ by more than their calibration, and the job's own scatter shows by how much.
"""

from typing import NamedTuple

import numpy as np

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.devices import Device
from quanvo_circuits.devices.routing import Region, Routed, route
from quanvo_circuits.gates.circuit import Circuit
from quanvo_circuits.gates.readout import PERFECT
from quanvo_circuits.programs import Program
from quanvo_circuits.running.placement import Placement

LEAST_PATCHES = 5  # for a line, and a scatter around it

_TERM_SQUARE = 0.2  # a typical ⟨Z⟩², for the terms of a sum, whose own values are not kept
_OUTPUTS_AT_ONCE = 256


class _Lines(NamedTuple):
    """In region r, an observable's mean m differs from the regions' average by levels[r] + slopes[r]·m."""

    levels: Array  # (regions, observables)
    slopes: Array  # (regions, observables)
    scatter: Array  # (observables,): the variance that the lines leave out


def _regions_met(placement: Placement) -> int:
    """Count the regions that a request's patches can meet. A small job gets only the best."""
    request = placement.plan.request
    patches = request.first_patch + len(request.patches)
    return min(len(placement.regions), patches * placement.plan.program.copies)


def calibrated_variance(placement: Placement, means: Array) -> Array:
    """Predict each output's variance between regions, from `means` (patches, copies, observables)."""
    options, program = placement.options, placement.plan.program
    variances = np.zeros((len(means), placement.plan.request.circuit.outputs))
    evened_out = options.mitigation == "response" or options.resilience_level == 2
    if evened_out or placement.device is None:
        return variances
    regions = tuple(filter(None, placement.regions[: _regions_met(placement)]))
    misread = options.mitigation != "readout" and options.resilience_level != 1
    if program.circuits[0].distribution:
        return _of_chances(placement.device, program.circuits[0], regions, misread, means[:, 0])
    each = [
        _lines(placement.device, circuit, regions, misread, not options.twirling)
        for circuit in program.circuits
    ]
    levels, slopes, scatter = (np.tile(np.hstack(field), program.copies) for field in zip(*each, strict=True))
    means = means.reshape(len(means), -1)
    for start in range(0, variances.shape[1], _OUTPUTS_AT_ONCE):
        own = variances[:, start : start + _OUTPUTS_AT_ONCE]
        # An output is a weighted sum of a few means, whose errors go together: they can share a qubit.
        units = np.eye(own.shape[1], variances.shape[1], start)
        weights = program.to_means(units[None]).reshape(len(units), -1)
        used = np.argsort(weights == 0, axis=1, kind="stable")[:, : np.count_nonzero(weights, axis=1).max()]
        own += weights**2 @ scatter
        weights = np.take_along_axis(weights, used, axis=1)
        level, slope = (weights * levels[:, used]).sum(axis=-1), weights * slopes[:, used]
        own += (level**2).mean(axis=0)
        crossed = 2 * np.einsum("ro,roi->oi", level, slope) / len(regions)
        squared = np.einsum("roi,roj->oij", slope, slope) / len(regions)
        values = means.T[used]  # (outputs, means in each, patches)
        own += (values * (squared @ values + crossed[..., None])).sum(axis=1).T
    return variances.clip(0)


def _of_chances(
    device: Device, circuit: Circuit, regions: tuple[Region, ...], misread: bool, chances: Array
) -> Array:
    """Compute the variance of `chances` between regions, each of which flattens them as far as it errs."""
    measured = np.isin(np.arange(circuit.wires), circuit.distribution.wires if circuit.distribution else ())
    kept = np.empty(len(regions))
    for index, region in enumerate(regions):
        routed = route(device, circuit, region)
        read_right = (1 + np.array(routed.readouts)[measured, 0]) / 2 if misread else 1
        kept[index] = _signal_kept(routed, measured[None])[0] * np.prod(read_right)
    return (chances - 1 / circuit.outputs) ** 2 * kept.var() / kept.mean() ** 2


def unexplained_variance(program: Program, means: Array, ideal: Array, explained: Array) -> Array:
    """Measure how far each output scatters around one line for all regions, beyond the `explained` variance.

    `means` and `ideal` are (patches, copies, observables), and `explained` is (patches, outputs).
    """
    means, ideal = means - means.mean(axis=0), ideal - ideal.mean(axis=0)
    residuals = means - ideal * (ideal * means).sum(axis=0) / ((ideal**2).sum(axis=0) + 1e-20)
    outputs = np.asarray(program.result(residuals, np.zeros_like(residuals)).expectations)
    return (outputs.var(axis=0, ddof=2) - explained.mean(axis=0)).clip(0)


@cached
def _lines(
    device: Device, circuit: Circuit, regions: tuple[Region, ...], misread: bool, uneven: bool
) -> _Lines:
    """Model how each region scales and offsets the circuit's terms.

    `misread` says that readout error is left in the means, and `uneven` that it favours 0 or 1.
    """
    masks = sorted({mask for terms in circuit.observables for mask, _ in terms})
    column = {mask: index for index, mask in enumerate(masks)}
    coefficients = np.zeros((len(masks), len(circuit.observables)))
    for index, terms in enumerate(circuit.observables):
        for mask, coefficient in terms:
            coefficients[column[mask], index] += coefficient
    wires = np.array([[mask >> wire & 1 for wire in range(circuit.wires)] for mask in masks], dtype=bool)
    sizes = wires.sum(axis=1)

    slopes, offsets = np.empty((len(regions), len(masks))), np.empty((len(regions), circuit.wires))
    for index, region in enumerate(regions):
        routed = route(device, circuit, region)
        scales, offsets[index] = np.transpose(routed.readouts if misread else [PERFECT] * circuit.wires)
        slopes[index] = _signal_kept(routed, wires) * np.where(wires, scales, 1).prod(axis=1)
    offsets *= uneven

    squares = coefficients**2 * (sizes > 0)[:, None]
    total = squares.sum(axis=0) + 1e-300
    slope = slopes @ squares / total
    level = offsets @ (wires.T * (sizes == 1)) @ coefficients + (sizes == 0) @ coefficients
    relative = (slope - slope.mean(axis=0)) / (slope.mean(axis=0) + 1e-300)
    # The terms of a sum shrink unequally, and an offset in a product adds a share of its other factors.
    scatter = slopes.var(axis=0) @ squares - total * slope.var(axis=0)
    scatter += (wires @ offsets.var(axis=0) * (sizes > 1)) @ squares
    return _Lines(level - (1 + relative) * level.mean(axis=0), relative, _TERM_SQUARE * scatter)


def _signal_kept(routed: Routed, terms: Array) -> Array:
    """For terms given as (terms, wires) of booleans, the chance that no gate in their light cone errs."""
    circuit = routed.circuit
    cones = np.zeros((circuit.num_qubits, len(terms)), dtype=bool)
    cones[list(routed.measured)] = terms.T
    kept = np.ones(len(terms))
    for step in reversed(circuit.data):
        qubits = [circuit.find_bit(qubit).index for qubit in step.qubits]
        if error := routed.gates[step.name, tuple(qubits)].error:
            cones[qubits] = reached = cones[qubits].any(axis=0)
            kept[reached] *= 1 - error
    return kept
