"""Whole runs on `ibm:ibm_fez` within a cap, through the service and the stand-in, by its bills.

    python -m benchmarks.qpu_runs DATA [--out runs/qpu] [--only PART ...]

DATA holds panel/*.npz and mnist-5k.npz. Every result is kept in --out, so the same command goes on where it
stopped. Nothing here reaches IBM.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
import torch
from torch import nn

import quanvo
from benchmarks.narrow import nearest_neighbour
from benchmarks.timing import print_table
from quanvo.training import Evaluation
from quanvo.training.records.files import write_atomically
from quanvo_service.stand_in import StandIn, TrialService

SETS = "CBF", "Plane", "Trace", "TwoLeadECG", "FaceFour", "Lightning7"
QUIET = {"controls": False, "report": False, "progress": False}


def hqd_network(channels, classes):
    """A small CNN in which every pooling window is a circuit."""
    return nn.Sequential(
        nn.Conv2d(channels, 8, 6, stride=2),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        quanvo.nn.QuantumPool2d(2),
        nn.BatchNorm2d(8),
        nn.Flatten(),
        nn.Linear(8 * 6 * 6, classes),
    )


class Bench:
    def __init__(self, data, ibm, service, extra_noise):
        self.data, self.ibm, self.service, self.extra_noise = data, ibm, service, extra_noise

    def qpu(self, cap, seed, extra_noise, **options):
        """Start a new month at the stand-in, and give a backend for it."""
        self.ibm.reset()
        self.ibm.chips["ibm_fez"].extra_noise = extra_noise
        return quanvo.Backend("ibm:ibm_fez", max_qpu_seconds=cap, seed=seed, **self.service.access, **options)

    def whole_run(self, source, folder, seed, cap, extra_noise=1, **settings):
        run = quanvo.train(
            source, folder, backend=self.qpu(cap, seed, extra_noise), seed=seed, **QUIET, **settings
        )
        figures = {"QPU %": 100 * run.metrics["test_accuracy"]}
        for path in folder.glob("evaluations/before*"):
            figures["exact %"] = 100 * Evaluation.read(path).scores["test_accuracy"]
        counts = {"test cases": run.metrics["test_cases"], "measured": run.model.settings.measured_cases}
        return run, figures | counts | {"jobs": len(self.ibm.jobs), "billed s": self.ibm.charged_seconds}

    def plan(self, name, folder, seed):
        return self.whole_run(self.data / "panel" / f"{name}.npz", folder, seed, 120)[1]

    def worse(self, name, folder, seed):
        """Score the default model on a much worse chip, with and without adapting, on the same cases."""
        source = self.data / "panel" / f"{name}.npz"
        first = quanvo.train(source, folder / "first", seed=seed, **QUIET)
        figures, settings = {}, {"init": first, "device_training": "adapt", "insist": True}
        for title, options in {"unmitigated": {"mitigation": "none"}, "default": {}}.items():
            backend = self.qpu(120, seed, self.extra_noise, **options)
            adapted = quanvo.train(
                source, folder / title, backend=backend, seed=seed, **QUIET, **settings
            ).metrics
            same = {"cases": adapted["test_cases"], "seed": seed, "insist": True}
            unadapted = quanvo.evaluate(
                first, backend=self.qpu(120, seed, self.extra_noise, **options), **same
            )
            scores = {"exact": quanvo.evaluate(first, **same), "unadapted": unadapted, "adapted": adapted}
            figures |= {f"{title}: {kind} %": 100 * one["test_accuracy"] for kind, one in scores.items()}
        return figures

    def scratch(self, name, folder, seed):
        dataset = quanvo.data.load(self.data / "panel" / f"{name}.npz")
        run, figures = self.whole_run(dataset, folder, seed, 600, device_training="scratch")
        assert figures["test cases"] == len(dataset.test), "the nearest neighbour has other cases"
        (test,) = (Evaluation.read(path) for path in folder.glob("evaluations/ibm*"))
        training = figures["billed s"] - test.usage["qpu_seconds"]
        # The cheapest steps that would do the same: only the head's angles learn, so no circuit is shifted.
        model = run.model
        model.network.requires_grad_(False).head.theta.requires_grad_(True)
        steps = model.settings.measured_epochs * model.settings.measured_cases // 64
        batch, backend = torch.zeros(64, *dataset.train.x.shape[1:]), quanvo.Backend("ibm:fake_fez")
        by_steps = quanvo.quote(model.network, batch, backend, training=True, repeats=steps).total.usage
        return figures | {
            "neighbour %": 100 * nearest_neighbour(dataset),
            "training s": training,
            "step by step s": by_steps.qpu_seconds,
            "ratio": by_steps.qpu_seconds / training,
        }

    def images(self, name, folder, seed):
        settings = {"model": "fqn"} if name == "FQN" else {"model": hqd_network, "epochs": 5}
        return self.whole_run(self.data / "mnist-5k.npz", folder, seed, 600, **settings)[1]


PARTS = {"plan": SETS, "worse": SETS, "scratch": SETS, "images": ("FQN", "HQD")}


def kept(bench, part, name, seed, out):
    if not (path := out / part / f"{name}-{seed}.json").exists():
        shutil.rmtree(folder := path.with_suffix(""), ignore_errors=True)
        write_atomically(path, json.dumps(getattr(bench, part)(name, folder, seed)).encode())
    return json.loads(path.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/qpu"))
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--extra-noise", type=float, default=28, help="of the chip in the part 'worse'")
    options = parser.parse_args()
    with StandIn(["ibm_fez"]) as ibm, TrialService(ibm, 10**6, workers=0) as service:
        bench = Bench(options.data, ibm, service, options.extra_noise)
        for part in options.only:
            runs = [
                [kept(bench, part, name, seed, options.out) for seed in options.seeds] for name in PARTS[part]
            ]
            table = np.array([[list(run.values()) for run in of_set] for of_set in runs])
            rows = [*zip(PARTS[part], table.mean(1), strict=True), ("**Mean**", table.mean((0, 1)))]
            rows += [("Least", table.min((0, 1))), ("Most", table.max((0, 1)))]
            print(f"### {part}\n")
            print_table(["", *runs[0][0]], ([name, *(f"{v:,.1f}" for v in row)] for name, row in rows))


if __name__ == "__main__":
    main()
