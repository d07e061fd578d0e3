"""Every layer imitates shots in training, and can draw from a generator of its own."""

import pytest
import torch
from qiskit.circuit.library import real_amplitudes, z_feature_map

import quanvo
from quanvo.nn import CircuitConv2d, CircuitLayer, QuantumPool2d, Quanv2d


def own(kind=CircuitLayer, qubits=4, **options):
    features, ansatz = z_feature_map(qubits, reps=1), real_amplitudes(qubits, reps=1)
    return kind(features.compose(ansatz), inputs=features.parameters, weights=ansatz.parameters, **options)


LAYERS = {
    "quanv": lambda: Quanv2d(1, 2, 2),
    "hqd": lambda: QuantumPool2d(2),
    "some windows": lambda: QuantumPool2d(2, 1, every=2),
    "circuit": lambda: own(observables=[{"ZIII": 1, "IZII": 2, "XXII": -1}, "IIIZ"]),
    "sliding circuit": lambda: own(CircuitConv2d, kernel_size=2),
    "pooling by a circuit": lambda: QuantumPool2d(2, circuit=own(observables="ZZII")),
}


@pytest.fixture(params=LAYERS)
def layer(request):
    torch.manual_seed(0)
    return LAYERS[request.param]()


@pytest.fixture
def image(layer):
    return torch.rand(1, 1, 2, 4)


def test_the_noise_has_the_variance_of_real_shots_and_leaves_evaluation_exact(layer, image):
    x = image.expand(3000, 1, 2, 4)
    exact, layer.training_shots = layer(x), 200
    assert torch.equal(layer.eval()(x), exact)
    imitated = layer.train()(x).var(0)
    sampled = quanvo.set_backend(layer, quanvo.Backend(shots=200, seed=0))(x).var(0)
    assert imitated.max() > 1e-4
    torch.testing.assert_close(imitated, sampled, rtol=0.15, atol=1e-9)


def test_each_sample_can_have_its_own_shots(layer, image):
    x = image.expand(3, 1, 2, 4)
    exact, layer.training_shots = layer(x), torch.tensor([torch.inf, 10, torch.inf])
    assert (layer(x) != exact).flatten(1).any(1).tolist() == [False, True, False]
    with pytest.raises(ValueError, match="training_shots: expected one number or 2, got 3"):
        layer(x[:2])


def test_a_generator_decides_the_weights_and_the_noise_and_spares_the_global_one(layer, image):
    def seeded(seed):
        generator, layer.training_shots = torch.Generator().manual_seed(seed), 100
        for module in layer.modules():
            module.generator = generator
            module.reset_parameters()
        return layer(image)

    before = torch.get_rng_state()
    assert torch.equal(seeded(1), seeded(1)) and not torch.equal(seeded(1), seeded(2))
    assert torch.equal(torch.get_rng_state(), before)
