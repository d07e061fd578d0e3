"""The default network's accuracy against its QPU seconds, with its controls and two classical baselines.

    python -m benchmarks.narrow DATA [--out runs/narrow] [--only PART ...] [--plot FILE.png]

DATA holds panel/*.npz, a folder for each set in ucr/, mnist-5k.npz and cifar10/. Every score is kept in
--out, so the same command goes on where it stopped. Devices are simulated, with true shots.
"""

import argparse
import json
import shutil
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import quanvo
from benchmarks.fqn_paper import SAME_SPLIT, minirocket, prepared
from benchmarks.timing import print_table
from quanvo.training.fitting.correction import corrected
from quanvo.training.records.files import write_atomically
from quanvo.training.records.splits import take

OTHER_SETS = "ACSF1", "BasicMotions", "ItalyPowerDemand", "JapaneseVowels", "PickupGestureWiimoteZ"
COSTS = 0.08, 0.15, 0.25, 0.5
ROBUST_CASES = 100  # of each set, since a thousand shots of its five-qubit circuits are slow to simulate


class Variant(NamedTuple):
    settings: dict
    devices: tuple = ()
    shots: int | str = "auto"


FEZ = ("fez",)
PARTS = {
    "panel": {
        "default": Variant({}, ("fez", "kingston", "torino")),
        **{f"{cost} s": Variant({"case_qpu_seconds": cost}, FEZ) for cost in COSTS[:-1]},
        "nearest neighbour": Variant({}),
        "MiniRocket": Variant({}),
    },
    "paper": {"default": Variant(SAME_SPLIT, FEZ), "MiniRocket": Variant(SAME_SPLIT)},
    "other": {"default": Variant(SAME_SPLIT, FEZ), "MiniRocket": Variant(SAME_SPLIT)},
    "images": {"default": Variant({"model": "fqn"}, FEZ)},
    "controls": {
        "classical twin": Variant({"model": "fcn"}),
        "frozen angles": Variant({"freeze_quantum": True}),
        "frozen gains": Variant({"freeze_gains": "all"}),
        "Aer's size": Variant({}),
    },
    "rounds": {"two rounds": Variant({"case_qpu_seconds": 0.15}, FEZ)},
    "robust": {"robust": Variant({"recipe": "robust", "test_cases": ROBUST_CASES}, FEZ, 1000)},
}


def sources(part, data):
    if part == "images":
        return [data / "mnist-5k.npz", data / "cifar10"]
    if part == "other":
        return OTHER_SETS
    return sorted((data / "ucr").iterdir() if part == "paper" else (data / "panel").glob("*.npz"))


def nearest_neighbour(dataset):
    train, test = (torch.tensor(part.x).flatten(1) for part in (dataset.train, dataset.test))
    return float(np.mean(dataset.train.y[torch.cdist(test, train).argmin(1)] == dataset.test.y))


def seconds_for(cases, model, dataset, shots):
    backend = corrected(quanvo.Backend("ibm:fake_fez", shots=shots), model.settings)
    batch = torch.zeros(cases, *dataset.train.x.shape[1:])
    return quanvo.quote(model.network, batch, backend).total.usage.qpu_seconds


def two_rounds(model, dataset, seed):
    """Measure the fifth of the cases with the closest call again, and average both rounds' outputs."""
    fez = corrected(quanvo.Backend("fast:fake_fez", shots="auto", seed=seed), model.settings)
    quanvo.set_backend(model.network, fez)
    outputs = model.outputs(dataset.test)
    doubtful = outputs.topk(2).values.diff().abs()[:, 0].argsort()[: len(outputs) // 5]
    outputs[doubtful] = (outputs[doubtful] + model.outputs(take(dataset.test, doubtful.numpy()))) / 2
    seconds = sum(seconds_for(cases, model, dataset, "auto") for cases in (100, 20))
    return {"fez": model.score(dataset.test, outputs)["test_accuracy"], "seconds": seconds}


def measure(dataset, name, variant, seed, folder):
    """Give each backend's accuracy, and the cost on Fez."""
    settings = variant.settings | {"seed": seed}
    if name == "nearest neighbour":
        return {"exact": nearest_neighbour(dataset)}
    if name == "MiniRocket":
        return {"exact": minirocket(dataset, settings)["accuracy"]}
    if name == "Aer's size":  # its settings, run on `fast`, which gives the same values
        chosen = prepared(dataset, settings, quanvo.Backend("aer")).record.settings
        fields = "circuits", "epochs", "batch_size", "learning_rate", "freeze_gains", "refit_cases"
        settings |= chosen.model_dump(include=set(fields))
    run = quanvo.train(dataset, folder, controls=False, report=False, progress=False, **settings)
    result = {"exact": run.metrics["test_accuracy"]}
    for device in variant.devices:
        backend = quanvo.Backend(f"fast:fake_{device}", shots=variant.shots, seed=seed)
        scores = quanvo.evaluate(run, backend=backend, cases=settings.get("test_cases"), seed=seed)
        result[device] = scores["test_accuracy"]
    if variant.devices:
        result["seconds"] = seconds_for(100, run.model, dataset, variant.shots)
    if name == "two rounds":
        result |= two_rounds(run.model, dataset, seed)
    shutil.rmtree(folder)
    return result


class Results:
    def __init__(self, out, data, seeds):
        self.out, self.data, self.seeds = out, data, range(seeds)

    def path(self, part, source, name, seed):
        return self.out / part / Path(source).stem / f"{name}-{seed}.json"

    def complete(self, part):
        load = cache(quanvo.data.load)
        for seed in self.seeds:
            for name, variant in PARTS[part].items():
                for source in sources(part, self.data):
                    if not (path := self.path(part, source, name, seed)).exists():
                        result = measure(load(source), name, variant, seed, path.with_suffix(""))
                        path.parent.mkdir(parents=True, exist_ok=True)
                        write_atomically(path, json.dumps(result).encode())

    def values(self, part, name, key):
        """Collect a figure as (sets, seeds), with NaN where it has not run."""
        paths = [
            [self.path(part, one, name, seed) for seed in self.seeds] for one in sources(part, self.data)
        ]
        return np.array(
            [[json.loads(p.read_text())[key] if p.exists() else np.nan for p in row] for row in paths]
        )

    def print(self, part):
        columns = {}
        for name, variant in PARTS[part].items():
            for key in ("exact", *variant.devices):
                scores = 100 * self.values(part, name, key)
                error = scores.mean(0).std(ddof=1) / len(self.seeds) ** 0.5 if len(self.seeds) > 1 else 0
                cost = f"{self.values(part, name, 'seconds').max():.1f}" if key == "fez" else ""
                cells = [
                    *(f"{mean:.1f}" for mean in scores.mean(1)),
                    f"{scores.mean():.1f} ± {error:.1f}",
                    cost,
                ]
                columns[
                    f"{name}, {key.capitalize() if key != 'exact' else key}" if variant.devices else name
                ] = cells
        sets = [Path(source).stem for source in sources(part, self.data)]
        rows = [*sets, "**Mean**", "Most QPU seconds for 100 cases"]
        print(f"### {part}\n")
        print_table(["Data set", *columns], zip(rows, *columns.values(), strict=True))

    def plot(self, path):
        from matplotlib.figure import Figure

        figure = Figure((6.4, 3.8), dpi=130, layout="constrained")
        axes = figure.subplots()
        names = [f"{cost} s" for cost in COSTS[:-1]] + ["default"]
        scores = np.array([100 * self.values("panel", name, "fez").mean(0) for name in names])
        seconds = [self.values("panel", name, "seconds").mean() for name in names]
        errors = scores.std(1, ddof=1) / len(self.seeds) ** 0.5
        axes.errorbar(seconds, scores.mean(1), errors, marker="o", capsize=3, color="C0")
        axes.annotate(
            "default", (seconds[-1], scores[-1].mean()), (8, -4), textcoords="offset points", color="C0"
        )
        axes.annotate(
            "narrow", (seconds[0], scores[0].mean()), (8, 4), textcoords="offset points", color="C0"
        )
        robust = (
            self.values("robust", "robust", "seconds").mean(),
            100 * self.values("robust", "robust", "fez").mean(),
        )
        axes.plot(*robust, "s", color="C1")
        axes.annotate(
            "robust, 1,000 shots", robust, (4, -16), textcoords="offset points", ha="right", color="C1"
        )
        for name in "MiniRocket", "nearest neighbour":
            score = 100 * self.values("panel", name, "exact").mean()
            axes.axhline(score, color="grey", linestyle="--", linewidth=1)
            axes.text(
                0.99, score + 0.15, name, color="dimgrey", ha="right", transform=axes.get_yaxis_transform()
            )
        axes.set(
            xscale="log", xlabel="QPU seconds for 100 series", ylabel="mean test accuracy in %", ylim=(78, 97)
        )
        axes.set_title("15 UCR sets on a simulated IBM Fez, with true shots", fontsize=10)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.xaxis.set_minor_formatter("")
        axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/narrow"))
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--plot", type=Path, help="needs the parts panel and robust")
    options = parser.parse_args()
    results = Results(options.out, options.data, options.seeds)
    for part in options.only:
        results.complete(part)
        results.print(part)
    if options.plot:
        results.plot(options.plot)


if __name__ == "__main__":
    main()
