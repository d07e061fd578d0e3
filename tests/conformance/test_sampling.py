import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit import QuantumCircuit
from qiskit.quantum_info import Statevector
from scipy.linalg import block_diag

from quanvo_circuits.contract.result import merge
from quanvo_circuits.request import Request
from quanvo_circuits.running import execution
from tests.conformance import theory

SHOTS, REPEATS = 16, 1200
CORRELATED = np.array([2.0, -1.0, -0.5, 1.5])


def assert_sampled_from(values, mean, covariance):
    """Within 4.5 standard errors. `covariance` is that of one shot."""
    covariance = covariance / SHOTS
    variance = np.diag(covariance)
    assert (np.abs(values.mean(axis=0) - mean) < 4.5 * np.sqrt(variance / REPEATS)).all()
    tolerance = 4.5 * np.sqrt((np.outer(variance, variance) + covariance**2) / REPEATS)
    assert (np.abs(np.cov(values.T) - covariance) < tolerance).all()


def repeated(backend, spec, patch, **options):
    return backend(shots=SHOTS, seed=0, **options).run(spec, np.tile(patch, (REPEATS, 1)))


def test_moments_have_the_joint_distribution_of_real_shots(backend):
    state, to_x = theory.encoded(CORRELATED, 2), QuantumCircuit(2)
    to_x.h([0, 1])
    means, covariances = zip(theory.z_statistics(state.evolve(to_x)), theory.z_statistics(state), strict=True)

    result = repeated(backend, theory.quanv1d(), CORRELATED)

    assert covariances[1][0, 1] > 0.5
    assert_sampled_from(result.moments.reshape(REPEATS, 4), np.concatenate(means), block_diag(*covariances))
    assert_allclose(result.moments * SHOTS / 2, np.round(result.moments * SHOTS / 2), atol=1e-6)


def test_literal_filters_have_the_joint_distribution_of_real_shots(backend):
    spec = theory.quanv1d(out_channels=4)
    means, covariances = zip(*map(theory.z_statistics, theory.filtered(spec, CORRELATED)), strict=True)
    result = repeated(backend, spec, CORRELATED, plan="literal")
    assert_sampled_from(result.expectations, np.concatenate(means), block_diag(*covariances))


@pytest.mark.parametrize("damping", [0, 0.3])
def test_hqd_has_the_variance_of_correlated_wires(damping, backend):
    spec, window = theory.hqd(), np.array([0.9, 0.3, -0.5, 0.4])
    state = Statevector(theory.pooling(spec, window))
    mean, covariance = theory.z_statistics(state, theory.kraus("amplitude_damping", damping))

    result = repeated(backend, spec, window, noise={"channel": "amplitude_damping", "p": damping})

    assert_sampled_from(result.expectations, mean.mean(), covariance.mean(keepdims=True))
    assert np.mean(result.std_errors**2) == pytest.approx(covariance.mean() / SHOTS, rel=0.1)


def test_outputs_are_unbiased_and_standard_errors_match_their_spread(backend, plan):
    spec = theory.quanv1d()
    result = repeated(backend, spec, CORRELATED, plan=plan)
    assert_allclose(result.expectations.mean(axis=0), theory.outputs(spec, CORRELATED), atol=0.03)
    assert_allclose(np.mean(result.std_errors**2, axis=0), result.expectations.var(axis=0), rtol=0.18)


def test_sampled_gradients_are_unbiased(backend, plan):
    spec, patches = theory.quanv1d(layers=1, out_channels=2), np.tile(CORRELATED, (60, 1))
    exact = backend(plan=plan).run(spec, patches[:1], gradients=["weights", "inputs"]).gradients
    sampled = (
        backend(plan=plan, shots=50, seed=0).run(spec, patches, gradients=["weights", "inputs"]).gradients
    )
    for name, estimates in sampled.items():
        assert estimates.std(axis=0).max() > 1e-3
        error = np.abs(estimates.mean(axis=0) - exact[name][0])
        assert (error <= 4.5 * estimates.std(axis=0) / np.sqrt(60) + 1e-9).all()


def test_a_seeded_run_repeats_yet_patches_and_steps_differ(backend, plan):
    def two_steps(seed):
        seeded = backend(plan=plan, shots=1000, seed=seed)
        return np.stack([seeded.run(theory.quanv1d(), [CORRELATED] * 2).expectations for _ in range(2)])

    run = two_steps(seed=7)
    assert_array_equal(run, two_steps(seed=7))
    assert len(np.unique(np.vstack([*run, *two_steps(seed=8)]), axis=0)) == 8


@pytest.mark.parametrize("input_gradient", ["parameter-shift", "spsa"])
@pytest.mark.parametrize("noise", [None, {"channel": "amplitude_damping", "p": 0.05, "at": "gates"}])
@pytest.mark.parametrize("spec", [theory.quanv1d(), theory.hqd()], ids=["quanv1d", "hqd"])
def test_samples_do_not_depend_on_how_a_job_is_split(spec, noise, input_gradient, simulator, plan):
    options = {"name": simulator, "plan": plan, "shots": 20, "seed": 3, "noise": noise}
    job = {"circuit": spec, "patches": theory.patches(5, 4), "gradients": ["weights", "inputs"]}
    request = Request.parse(job | {"backend": options | {"input_gradient": input_gradient}})

    whole = execution.execute(request)
    parts = merge([execution.execute(request.part(*cut)) for cut in [(0, 1), (1, 3), (3, 5)]], summed=False)

    assert parts.usage == whole.usage
    assert_allclose(parts.result.expectations, whole.result.expectations, atol=1e-12)
    for name, gradient in whole.result.gradients.items():
        assert_allclose(parts.result.gradients[name], gradient, atol=1e-12)


@pytest.mark.parametrize("spec", [theory.quanv1d(), theory.hqd()], ids=["quanv1d", "hqd"])
def test_one_shot_claims_no_more_precision_than_it_has(spec, backend, plan):
    result = backend(plan=plan, shots=1, seed=0).run(spec, theory.patches(1, 4).repeat(200, axis=0))
    assert (result.std_errors > 0.9 * result.expectations.std(axis=0)).all()
    assert (result.std_errors <= 1 + 1e-9).all()
