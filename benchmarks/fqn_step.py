"""An FQN training step on `fast` against the same network of Conv1d, at the paper's 20 settings.

python -m benchmarks.fqn_step [steps] [scaling] [sampled] [--settings Chinatown ECG200] [--rounds 15]
"""

import argparse
import itertools
import statistics

import torch
from torch import nn

import quanvo
from benchmarks.timing import duration, figure, print_table, side_by_side
from quanvo.training.preparing.presets import FQN_PRESETS

# Channels, length and classes. The values do not affect the time, so the series are random.
SHAPES = {
    "Chinatown": (1, 24, 2),
    "SharePriceIncrease": (1, 60, 2),
    "SyntheticControl": (1, 60, 6),
    "PhalangesOutlinesCorrect": (1, 80, 2),
    "ECG200": (1, 96, 2),
    "PowerCons": (1, 144, 2),
    "ToeSegmentation2": (1, 343, 2),
    "DiatomSizeReduction": (1, 345, 4),
    "Earthquakes": (1, 512, 2),
    "InsectEPGRegularTrain": (1, 601, 3),
    "StarLightCurves": (1, 1024, 3),
    "NerveDamage": (1, 1500, 3),
    "BinaryHeartbeat": (1, 18530, 2),
    "Epilepsy": (3, 206, 4),
    "EthanolConcentration": (3, 1751, 4),
    "Blink": (4, 510, 2),
    "SelfRegulationSCP2": (7, 1152, 2),
    "HandMovementDirection": (10, 400, 4),
    "FingerMovements": (28, 50, 2),
    "MotorImagery": (64, 3000, 2),
}


class Step:
    """Forward, backward and Adam's update, with `swap(layer)` in place of each Quanv1d."""

    def __init__(self, setting, swap=None, batch=None, length=None):
        preset, (channels, own_length, classes) = FQN_PRESETS[setting], SHAPES[setting]
        sizes = preset.model_dump(include={"dim", "depth", "embed_kernel", "embed_stride", "kernel_size"})
        torch.manual_seed(0)
        self.x = torch.randn(batch or preset.batch_size, channels, length or own_length)
        self.y = torch.randint(classes, (len(self.x),))
        self.model = quanvo.models.FQN(channels, classes, **sizes, recipe="paper")
        for name, layer in list(self.model.named_modules()):
            if swap and isinstance(layer, quanvo.nn.Quanv1d):
                self.model.set_submodule(name, swap(layer))
        self.optimizer = torch.optim.Adam(self.model.parameters(), preset.learning_rate)

    def __call__(self):
        self.optimizer.zero_grad()
        nn.functional.cross_entropy(self.model(self.x), self.y).backward()
        self.optimizer.step()

    def peak_bytes(self):
        """The most that torch allocates at once during a step."""
        with torch.autograd.profiler.profile(profile_memory=True) as profile:
            self()
        events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
        events.sort(key=lambda event: event.start_ns())
        return max(itertools.accumulate(event.nbytes() for event in events))


def as_conv1d(layer):
    sizes = layer.kernel_size, layer.stride, layer.padding, layer.dilation
    return nn.Conv1d(layer.in_channels, layer.out_channels, *sizes, bias=layer.bias is not None)


def step_rows(settings, rounds):
    ratios = []
    for setting in settings:
        quantum, classical = Step(setting), Step(setting, as_conv1d)
        ours, theirs = side_by_side(quantum, classical, rounds=rounds)
        ratios.append((ours / theirs, quantum.peak_bytes() / classical.peak_bytes()))
        yield setting, duration(ours), duration(theirs), *(f"{ratio:.2f}×" for ratio in ratios[-1])
    for name, summary in ("**geometric mean**", statistics.geometric_mean), ("**worst**", max):
        yield name, "", "", *(f"{summary(column):.2f}×" for column in zip(*ratios, strict=True))


def scaling_rows(rounds, setting="Blink", batch=32, length=1000):
    steps = [
        Step(setting, None, batch * more, length * longer) for more, longer in ((1, 1), (10, 1), (1, 10))
    ]
    for step, seconds in zip(steps, side_by_side(*steps, rounds=rounds), strict=True):
        patches = len(step.x) * step.x.shape[2]
        yield (
            len(step.x),
            step.x.shape[2],
            duration(seconds),
            figure(1e9 * seconds / patches),
            figure(step.peak_bytes() / patches),
        )


def sampled_rows(settings, rounds, shots=1000):
    def with_training_shots(layer):
        layer.training_shots = shots
        return layer

    for setting in settings:
        steps = Step(setting), Step(setting, with_training_shots), Step(setting)
        quanvo.set_backend(steps[2].model, quanvo.Backend(shots=shots, input_gradient="ideal"))
        yield setting, *map(duration, side_by_side(*steps, rounds=rounds))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["steps", "scaling", "sampled"])
    parser.add_argument("--settings", nargs="+", choices=SHAPES)
    parser.add_argument("--rounds", type=int, default=15)
    given = parser.parse_args()
    if "steps" in given.tables:
        print_table(
            ["setting", "Quanv1d", "Conv1d", "time", "memory"],
            step_rows(given.settings or SHAPES, given.rounds),
        )
    if "scaling" in given.tables:
        print_table(
            ["batch", "length", "step", "ns per input step", "bytes per input step"],
            scaling_rows(given.rounds),
        )
    if "sampled" in given.tables:
        rows = sampled_rows(given.settings or ["Chinatown", "ECG200", "PowerCons"], given.rounds)
        print_table(
            ["setting", "exact", "`training_shots=1000`", '`shots=1000, input_gradient="ideal"`'], rows
        )


if __name__ == "__main__":
    main()
