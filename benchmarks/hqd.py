"""The HQD paper's comparison: max pooling against quantum pooling, and the four noise channels.

    python -m benchmarks.hqd DATA --out runs/hqd

DATA is `cifar10`, or any images with a test part. Each run is kept in a folder of its own, so the same
command resumes, and prints the tables at once when all have finished.
"""

import argparse
import math
import statistics
from pathlib import Path

import torch

import quanvo
from benchmarks.timing import print_table

CHANNELS = ("depolarizing", "amplitude_damping", "phase_flip", "bit_flip")
STRENGTH = 0.5
# The paper's learning rate needs hundreds of epochs. SqueezeNet has no BatchNorm, so it gets Adam.
OPTIMIZERS = {
    "squeezenet": {"optimizer": "adam", "learning_rate": 0.001, "weight_decay": 0},
    "resnet18": {"optimizer": "sgd", "learning_rate": 0.05, "weight_decay": 5e-4},
}


def pooling_name(every):
    return f"ℓ = {every}" if every else "max pooling"


def scores(dataset, arguments, epochs, every, seed=0, channel=None):
    """Top-1 and top-5 accuracy in %, after the last epoch."""
    name = f"{arguments.model}-{epochs}-epochs-every-{every}-{channel or 'noiseless'}-seed-{seed}"
    metrics = quanvo.train(
        dataset,
        arguments.out / name,
        backend=quanvo.Backend(noise=channel and {"channel": channel, "p": STRENGTH}, seed=seed),
        model=arguments.model,
        every=every or None,
        epochs=epochs,
        batch_size=128,
        augment=True,
        validation=0,
        seed=seed,
        report=False,
        progress=False,
        schedule="cosine",
        **OPTIMIZERS[arguments.model],
    ).metrics
    return 100 * metrics["test_accuracy"], 100 * metrics["test_top5_accuracy"]


def mean_and_error(values):
    error = f" ± {statistics.stdev(values) / math.sqrt(len(values)):.1f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{error}"


def pooling_rows(dataset, arguments):
    for every in arguments.every:
        runs = [scores(dataset, arguments, arguments.epochs, every, seed) for seed in range(arguments.seeds)]
        top1, top5 = zip(*runs, strict=True)
        yield (
            pooling_name(every),
            mean_and_error(top1),
            mean_and_error(top5),
            ", ".join(f"{a:.2f}" for a in top1),
        )


def noise_rows(dataset, arguments, settings):
    for channel in (None, *CHANNELS):
        runs = [scores(dataset, arguments, arguments.noise_epochs, every, 0, channel) for every in settings]
        yield channel or "none", *(f"{accuracy:.1f}" for run in runs for accuracy in run)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--out", type=Path, default=Path("runs/hqd"))
    parser.add_argument("--model", choices=OPTIMIZERS, default="squeezenet")
    parser.add_argument("--every", type=int, nargs="+", default=[0, 1, 100], help="0 is max pooling")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=150)
    parser.add_argument("--noise-epochs", type=int, default=20)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    dataset = quanvo.data.load(arguments.data)

    print_table(("pooling", "top-1, %", "top-5, %", "top-1 by seed"), pooling_rows(dataset, arguments))
    if settings := [every for every in arguments.every if every]:
        header = [f"{pooling_name(every)}: top-{k}, %" for every in settings for k in (1, 5)]
        print_table((f"channel, ψ = {STRENGTH}", *header), noise_rows(dataset, arguments, settings))


if __name__ == "__main__":
    main()
