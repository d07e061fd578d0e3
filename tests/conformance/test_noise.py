import numpy as np
import pytest
from numpy.testing import assert_allclose

import quanvo
from quanvo_circuits.drawing import encoding_angles, quanv1d_circuit
from tests.conformance import theory

SPECS = pytest.mark.parametrize("spec", [theory.quanv1d(), theory.hqd()], ids=["quanv1d", "hqd"])


@SPECS
@pytest.mark.parametrize("channel", [*theory.CHANNELS, "readout"])
def test_noise_at_the_end_follows_its_formula(channel, spec, backend, plan):
    patches, noise = theory.patches(1, 4), {"channel": channel, "p": 0.2}
    expected = theory.outputs(spec, patches[0], theory.kraus(channel, 0.2))

    exact = backend(plan=plan, noise=noise).run(spec, patches)
    sampled = backend(plan=plan, noise=noise, shots=4000, seed=0).run(spec, patches)

    assert_allclose(exact.expectations[0], expected, atol=1e-6)
    assert (np.abs(sampled.expectations[0] - expected) < 4.5 * sampled.std_errors[0]).all()


@SPECS
def test_gradients_feel_noise_at_the_end(spec, backend, plan):
    patch, damping = theory.patches(1, 4)[0], theory.kraus("amplitude_damping", 0.3)
    noisy = backend(plan=plan, noise={"channel": "amplitude_damping", "p": 0.3})

    gradients = noisy.run(spec, [patch], gradients=["weights", "inputs"]).gradients

    by_theta = theory.jacobian(
        lambda theta: theory.outputs(spec | {"theta": theta}, patch, damping), spec["theta"]
    )
    assert_allclose(gradients["theta"][0], by_theta, atol=1e-6)
    by_patch = theory.jacobian(lambda moved: theory.outputs(spec, moved, damping), patch)
    assert_allclose(gradients["inputs"][0], by_patch, atol=1e-6)


def test_channels_act_in_order_and_readout_last(backend, plan):
    spec, patches = theory.quanv1d(), theory.patches(1, 4)
    noise = [("readout", 0.1), ("bit_flip", 0.2), ("amplitude_damping", 0.3)]
    channel = theory.kraus(*noise[1]).compose(theory.kraus(*noise[2])).compose(theory.kraus(*noise[0]))
    result = backend(plan=plan, noise=[{"channel": name, "p": p} for name, p in noise]).run(spec, patches)
    assert_allclose(result.expectations[0], theory.outputs(spec, patches[0], channel), atol=1e-6)


def test_a_bit_flip_of_one_half_erases_a_window(backend):
    result = backend(noise={"channel": "bit_flip", "p": 0.5}).run(theory.hqd(), theory.patches(2, 4))
    assert_allclose(result.expectations, 0, atol=1e-12)


@pytest.mark.parametrize("channel", theory.CHANNELS)
def test_noise_on_gates_follows_every_gate_of_hqd(channel, backend):
    spec, window = theory.hqd(3), theory.patches(1, 3)[0]
    noise = {"channel": channel, "p": 0.1, "at": "gates"}

    def expected(window):
        state = theory.with_gate_noise(theory.pooling(spec, window), theory.kraus(channel, 0.1))
        return theory.z_statistics(state)[0].mean(keepdims=True)

    exact = backend(noise=noise).run(spec, [window], gradients=["inputs"])
    sampled = backend(noise=noise, shots=4000, seed=0).run(spec, [window])

    assert_allclose(exact.expectations[0], expected(window), atol=1e-6)
    assert_allclose(exact.gradients["inputs"][0], theory.jacobian(expected, window), atol=1e-6)
    assert abs(sampled.expectations[0] - expected(window)) < 4.5 * sampled.std_errors[0]


def test_noise_on_gates_follows_the_circuit_that_users_can_draw(backend):
    spec, patches = theory.quanv1d(wires=3, layers=4, out_channels=3), theory.patches(1, 7)
    values = {"x": encoding_angles(patches)[0]} | {
        name: spec[name].ravel() for name in ("theta", "phi", "lam")
    }
    circuit = quanv1d_circuit(wires=3, layers=4)
    bound = circuit.assign_parameters({p: values[p.vector.name][p.index] for p in circuit.parameters})
    expected, _ = theory.z_statistics(theory.with_gate_noise(bound, theory.kraus("amplitude_damping", 0.02)))

    noisy = backend(plan="literal", noise={"channel": "amplitude_damping", "p": 0.02, "at": "gates"})

    assert_allclose(noisy.run(spec, patches).expectations[0], expected, atol=1e-6)


@SPECS
def test_a_device_adds_the_same_small_error_on_both_simulators(spec, url, plan):
    patches, job = theory.patches(2, 4), {"gradients": ["weights", "inputs"]}
    fast, aer = (
        quanvo.Backend(f"{name}:fake_manila", plan=plan, url=url).run(spec, patches, **job)
        for name in ("fast", "aer")
    )
    error = np.abs(aer.expectations - [theory.outputs(spec, patch) for patch in patches]).max()
    assert 1e-3 < error < 0.2
    assert_allclose(fast.expectations, aer.expectations, atol=1e-6)
    for name, gradient in aer.gradients.items():
        assert_allclose(fast.gradients[name], gradient, atol=1e-6)
