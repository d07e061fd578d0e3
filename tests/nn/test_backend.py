"""What a Backend counts, and how it keeps noise apart across copies, threads and processes."""

import copy
import io
import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch import distributed, nn
from torch.utils.data import DataLoader

import quanvo
from quanvo.nn import QuantumPool2d, Quanv1d, Quanv2d

SERIES = torch.linspace(-1, 1, 40).view(2, 20)


def sampled_layer(**options):
    torch.manual_seed(0)
    return quanvo.set_backend(Quanv1d(2, 4, 2), quanvo.Backend(shots=100, seed=0, **options))


def distinct(tensors):
    return len({tensor.numpy(force=True).tobytes() for tensor in tensors})


@pytest.mark.parametrize(
    "options", [{}, {"input_gradient": "ideal"}, {"noise": {"channel": "amplitude_damping", "p": 0.2}}]
)
def test_fast_gives_and_counts_what_aer_does(options):
    found, x = [], torch.randn(1, 1, 3, 5)
    for name in "fast", "aer":
        torch.manual_seed(0)
        model = nn.Sequential(Quanv2d(1, 6, 2), QuantumPool2d(2), Quanv2d(6, 1, 1), QuantumPool2d(1))
        backend = quanvo.Backend(name, **options)
        y = quanvo.set_backend(model, backend)(x)
        found.append((vars(backend.usage), y, torch.autograd.grad(y.sum(), list(model.parameters()))))
    torch.testing.assert_close(*found)


@pytest.mark.parametrize(
    ("options", "input_gradient", "frozen", "jobs"),
    [
        ({}, False, False, 1),
        ({}, True, False, 2),
        ({"input_gradient": "ideal"}, True, False, 1),
        ({"plan": "literal"}, True, False, 2),
        ({"plan": "literal", "input_gradient": "ideal"}, True, True, 1),
    ],
)
def test_a_backward_job_is_sent_only_when_circuits_are_needed(options, input_gradient, frozen, jobs):
    layer = sampled_layer(**options).requires_grad_(not frozen)
    layer(SERIES.clone().requires_grad_(input_gradient)).sum().backward()
    assert layer.backend.usage.jobs == jobs


def test_a_refused_circuit_names_its_layer():
    model = quanvo.set_backend(nn.ModuleDict({"wide": QuantumPool2d(8)}), "aer")
    with pytest.raises(
        quanvo.InvalidRequest, match=r"The layer is QuantumPool2d\(kernel_size=\(8, 8\).* at 'wide'"
    ):
        model["wide"](torch.ones(1, 8, 8))


def test_a_copy_of_a_model_stays_in_the_run_and_gets_fresh_noise():
    layer = sampled_layer()
    twin = copy.deepcopy(layer)
    assert distinct([layer(SERIES), twin(SERIES)]) == 2
    assert twin.backend.state_dict() == layer.backend.state_dict() and layer.backend.usage.jobs == 2


def test_a_saved_state_goes_on_with_the_same_noise():
    layer, backend = sampled_layer(), quanvo.Backend(shots=100)
    layer(SERIES)
    backend.load_state_dict(layer.backend.state_dict())
    assert torch.equal(layer(SERIES), quanvo.set_backend(layer, backend)(SERIES))


def test_a_pickled_model_keeps_its_options_and_drops_the_url_and_key():
    layer, file = sampled_layer(url="http://127.0.0.1:9", api_key="secret"), io.BytesIO()
    assert repr(layer.backend) == "Backend('fast', shots=100, seed=0, url='http://127.0.0.1:9')"
    torch.save(layer, file)
    assert b"secret" not in file.getvalue() and b"127.0.0.1" not in file.getvalue()
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    with pytest.warns(UserWarning, match="drops its url, so its jobs now run in this process"):
        assert torch.equal(loaded(SERIES), sampled_layer()(SERIES))


def test_a_copied_backend_draws_fresh_noise():
    layer = sampled_layer()
    twin = copy.copy(layer.backend)
    assert distinct([layer(SERIES), quanvo.set_backend(layer, twin)(SERIES)]) == 2


def unseeded_layer():
    return quanvo.set_backend(Quanv1d(2, 4, 2), quanvo.Backend(shots=100))


def test_unseeded_pickles_are_independent_of_each_other_and_of_their_original():
    layer = unseeded_layer()
    copies = [pickle.loads(saved) for saved in [pickle.dumps(layer)] * 8]
    assert distinct(one(SERIES) for one in [layer, *copies]) == 9


def test_unseeded_forks_are_independent_even_under_one_name():
    layer, context = unseeded_layer(), multiprocessing.get_context("fork")
    found = context.SimpleQueue()
    layer(SERIES)
    for _ in range(3):
        context.Process(target=lambda: found.put(layer(SERIES).tolist()), name="worker").start()
    assert distinct([layer(SERIES), *(torch.tensor(found.get()) for _ in range(3))]) == 4


def test_unseeded_estimator_clones_are_independent_here_and_in_other_processes():
    from sklearn.base import clone

    estimator = quanvo.FQNClassifier(backend=quanvo.Backend(shots=100))
    clones = [clone(estimator) for _ in range(4)]
    clones += [pickle.loads(pickle.dumps(one)) for one in clones]  # as joblib sends them
    layer = unseeded_layer()
    assert distinct(quanvo.set_backend(layer, one.backend)(SERIES) for one in clones) == 8


def test_a_backend_with_other_options_stays_in_the_run():
    layer = unseeded_layer()
    first, twin = layer.backend, layer.backend.with_options(input_gradient="ideal")
    assert distinct([layer(SERIES), quanvo.set_backend(layer, twin)(SERIES)]) == 2
    twin.load_state_dict(twin.state_dict() | {"seed": 5})
    assert first.state_dict() == twin.state_dict() and (first.usage.jobs, first.options.seed) == (2, 5)
    assert (first.options.input_gradient, twin.options.input_gradient) == ("parameter-shift", "ideal")


def test_a_url_cannot_be_set_afterwards_and_then_ignored():
    with pytest.raises(AttributeError):
        quanvo.Backend().url = "http://127.0.0.1:9"


def test_threads_share_a_backend():
    layer = sampled_layer()
    with ThreadPoolExecutor(4) as pool:
        assert distinct(pool.map(layer, [SERIES] * 40)) == 40
    assert layer.backend.usage.jobs == 40


def test_data_loader_workers_get_fresh_noise_in_each_epoch_and_repeat_with_the_seed():
    wide, long = Quanv1d(2, 4, 2), torch.randn(2, 200_000)
    wide(long)  # the workers are forked from a process whose threads have run

    def two_epochs(layer):
        def transform(_):
            return layer(SERIES).detach() + wide(long)[0, 0].detach()

        loader = DataLoader(range(2), num_workers=2, collate_fn=transform, multiprocessing_context="fork")
        return [*loader, *loader]

    sampled_layer()(SERIES)
    first = two_epochs(sampled_layer())
    assert distinct(first) == distinct(first + two_epochs(sampled_layer())) == 4


def train_one_rank(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    torch.manual_seed(rank)
    model = nn.Sequential(Quanv2d(1, 2, 2), QuantumPool2d(2, every=2, unit="step"))
    parallel = nn.parallel.DistributedDataParallel(model)
    for _ in range(3):
        parallel(torch.randn(2, 1, 5, 5)).sum().backward()
    torch.save(
        ([weights.grad for weights in model.parameters()], sampled_layer()(SERIES)), folder / str(rank)
    )
    distributed.destroy_process_group()


def test_distributed_ranks_share_gradients_and_not_noise(tmp_path):
    # Gloo's threads and OpenMP's do not survive a fork, so the ranks come from a fresh process.
    subprocess.run(
        [sys.executable, __file__, tmp_path], check=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    gradients, noise = zip(*(torch.load(tmp_path / str(rank)) for rank in range(2)), strict=True)
    torch.testing.assert_close(*gradients)
    assert all(gradient.any() for gradient in gradients[0]) and distinct(noise) == 2


if __name__ == "__main__":
    torch.multiprocessing.start_processes(train_one_rank, (Path(sys.argv[1]),), 2, start_method="fork")
