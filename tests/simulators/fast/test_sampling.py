"""Shots follow the multinomial distribution, and depend only on the seed and the row."""

import numpy as np
import pytest
from scipy import stats

from quanvo_circuits.gates.circuit import Circuit, z_on_each
from quanvo_circuits.gates.experiment import Experiment, eigenvalues
from quanvo_circuits.gates.readout import PERFECT, Readout
from quanvo_circuits.simulators.fast.sampling.shots import sample

SKEWED = np.array([0.4, 0.0, 0.002, 0.098, 0.05, 0.15, 0.0, 0.3])


def measure(probabilities, shots, rows, readouts=None, observables=None, seed=5, **fields):
    wires = len(probabilities).bit_length() - 1
    circuit = Circuit(wires, 0, (), observables or z_on_each(range(wires)))
    experiment = Experiment(circuit, np.zeros((rows, 1, 0)), seed, **fields)
    return sample(experiment, np.tile(probabilities, (rows, 1)), readouts or (PERFECT,) * wires, shots)


@pytest.mark.parametrize("shots", [1, 20, 200, 1000, 10_000_000])
def test_means_and_covariances_are_the_multinomials(shots):
    rows, values = 40_000, eigenvalues(z_on_each(range(3)), np.arange(8))
    mean = SKEWED @ values
    covariance = (values.T * SKEWED) @ values - np.outer(mean, mean)
    estimate = measure(SKEWED, shots, rows)
    np.testing.assert_allclose(estimate.means.mean(axis=0), mean, atol=4 / np.sqrt(rows * shots))
    np.testing.assert_allclose(np.cov(estimate.means.T) * shots, covariance, atol=6 / np.sqrt(rows))
    if shots > 1:
        np.testing.assert_allclose(estimate.variances.mean(axis=0) * shots, np.diag(covariance), atol=0.01)


@pytest.mark.parametrize(
    ("shots", "chance"),
    [(25, 0.3), (40, 0.1), (40, 0.3), (300, 0.9), (1000, 0.5), (10**6, 2e-6), (10**6, 2e-5)],
)
def test_counts_of_one_wire_are_binomial(shots, chance):
    rows = 200_000
    ones = np.rint((1 - measure(np.array([1 - chance, chance]), shots, rows).means[:, 0]) * shots / 2)
    counts = np.arange(ones.min(), ones.max() + 1)
    observed = np.searchsorted(np.sort(ones), counts, side="right") / rows
    assert np.abs(observed - stats.binom.cdf(counts, shots, chance)).max() < 1.8 / np.sqrt(rows)


def test_samples_follow_each_wires_readout_error():
    readouts = Readout.from_flips(0.1, 0.3), PERFECT, Readout.from_flips(0.0, 0.2)
    read = np.kron([[1, 0.2], [0, 0.8]], np.kron(np.eye(2), [[0.9, 0.3], [0.1, 0.7]])) @ SKEWED
    estimate = measure(SKEWED, 500, 400, readouts, keep_samples=True)
    assert stats.chisquare(np.bincount(estimate.samples.ravel()), read * 200_000).pvalue > 1e-3
    expected = read @ eigenvalues(z_on_each(range(3)), np.arange(8))
    np.testing.assert_allclose(estimate.means.mean(axis=0), expected, atol=0.01)
    np.testing.assert_allclose(measure(SKEWED, 500, 400, readouts).means.mean(axis=0), expected, atol=0.01)


@pytest.mark.parametrize("shots", [50, 5000])
def test_a_certain_outcome_is_the_only_one_drawn(shots):
    certain = np.array([0.0, -1e-17, 1.0, 0.0])
    assert (measure(certain, shots, 100).means == [1, -1]).all()
    assert (measure(certain, shots, 100, keep_samples=True).samples == 2).all()


@pytest.mark.parametrize("shots", [100, 100_000])
def test_noise_depends_only_on_the_seed_and_the_row(shots):
    whole = measure(SKEWED, shots, 3000).means
    np.testing.assert_array_equal(measure(SKEWED, shots, 7, first_patch=2900).means, whole[2900:2907])
    other = measure(SKEWED, shots, 3000, seed=6).means
    for left, right in [(whole[1:], whole[:-1]), (whole, other), (whole[1:], other[:-1])]:
        assert abs(np.corrcoef(left[:, 0], right[:, 0])[0, 1]) < 0.07
