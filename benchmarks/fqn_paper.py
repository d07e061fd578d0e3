"""The FQN paper's Tables 1, 2 and 6, with the robust recipe and MiniRocket beside them.

    python -m benchmarks.fqn_paper [FOLDER] [--out runs/fqn-paper]

FOLDER has a folder with a TRAIN and TEST pair for each data set. Without it, aeon downloads the paper's 20.
Every run is kept, so the same command goes on where it stopped. fqn_published.csv quotes the paper's Table 1.
"""

import argparse
import csv
import json
from pathlib import Path

import numpy as np

import quanvo
from benchmarks.timing import print_table
from quanvo.models import FCN, FQN
from quanvo.training.preparing.study import prepare_run
from quanvo.training.records.files import write_atomically
from quanvo.training.records.settings import BLOCK_FIELDS, Settings
from quanvo.training.records.splits import take

HERE = Path(__file__).parent
PUBLISHED = {
    row["dataset"]: row for row in csv.DictReader((HERE / "fqn_published.csv").read_text().splitlines())
}
SHOTS = dict.fromkeys(("paper", "robust"), (10, 50, 100, 500, 1000))
SAME_SPLIT = {"resplit": True, "validation": 0.2, "test_on_copies": True}
VARIANTS = {
    "paper": {"recipe": "paper"},
    "paper-last": {"recipe": "paper", "keep": "last"},
    "robust": SAME_SPLIT | {"recipe": "robust"},
    "fcn": {"recipe": "paper", "model": "fcn", "keep": "last"},
    "fcn-matched": {"recipe": "paper", "model": "fcn", "keep": "last"},
    "minirocket": SAME_SPLIT,
}


def prepared(dataset, settings, backend=None):
    return prepare_run(dataset, Settings(**settings), backend or quanvo.Backend())


def matched_dim(dataset):
    """The width at which FCN comes closest to FQN's count of parameters."""
    shape = prepared(dataset, VARIANTS["paper"]).record.settings.model_dump(include={"recipe", *BLOCK_FIELDS})

    def count(network, dim):
        model = network(dataset.train.x.shape[1], len(dataset.classes), **shape | {"dim": dim})
        return sum(weight.numel() for weight in model.parameters())

    target = count(FQN, shape["dim"])
    return min(range(1, shape["dim"] + 1), key=lambda dim: abs(count(FCN, dim) - target))


def minirocket(dataset, settings):
    from aeon.classification.convolution_based import MiniRocketClassifier

    study = prepared(dataset, settings)
    train, test = take(study.pool, study.record.split.train), study.test_cases()
    return {
        "accuracy": MiniRocketClassifier(random_state=settings["seed"])
        .fit(train.x, train.y)
        .score(test.x, test.y)
    }


def measure(dataset, variant, seed, folder):
    settings = VARIANTS[variant] | {"seed": seed}
    if variant == "minirocket":
        return minirocket(dataset, settings)
    if variant == "fcn-matched":
        settings["dim"] = matched_dim(dataset)
    metrics = quanvo.train(dataset, folder, controls=False, report=False, progress=False, **settings).metrics
    kept = metrics["history"][metrics["kept_epoch"] - 1]
    result = {
        "accuracy": metrics["test_accuracy"],
        "losses": [kept["train_loss"], kept["validation_loss"], metrics["test_loss"]],
        "parameters": metrics["parameters"],
    }
    for shots in SHOTS.get(variant, ()):
        backend = quanvo.Backend(shots=shots, seed=seed)
        result[f"{shots} shots"] = quanvo.evaluate(folder, dataset, backend=backend)["test_accuracy"]
    return result


class Results:
    def __init__(self, out, names, seeds):
        self.out, self.names, self.seeds = out, names, range(seeds)

    def path(self, name, variant, seed):
        return self.out / name / f"{variant}-{seed}.json"

    def values(self, name, variant, key):
        paths = [self.path(name, variant, seed) for seed in self.seeds]
        return np.array([json.loads(path.read_text())[key] for path in paths if path.exists()])

    def column(self, variant, key="accuracy"):
        """Per cent, for each set and then their mean. Standard errors are over seeds."""
        runs = [100 * self.values(name, variant, key) for name in self.names]
        complete = min(map(len, runs))
        return [
            self.cell(values) for values in (*runs, np.mean([values[:complete] for values in runs], axis=0))
        ]

    def cell(self, values):
        if not len(values):
            return "not run"
        error = f" ± {values.std(ddof=1) / len(values) ** 0.5:.1f}" if len(values) > 1 else ""
        return f"{values.mean():.1f}{error}" + (
            f" (n={len(values)})" if len(values) < len(self.seeds) else ""
        )

    def published(self, model):
        cells = [PUBLISHED.get(name, {}).get(model) or "–" for name in self.names]
        return [*cells, "–" if "–" in cells else f"{np.mean([float(cell) for cell in cells]):.1f}"]

    def averaged(self, variant, key, pattern):
        runs = [self.values(name, variant, key) for name in self.names]
        return [
            " / ".join(pattern.format(v) for v in np.ravel(r.mean(0))) if len(r) else "not run" for r in runs
        ]

    def table(self, title, columns):
        print(f"### {title}\n")
        print_table(["Data set", *columns], zip([*self.names, "**Mean**"], *columns.values(), strict=False))


def print_tables(results):
    column, published = results.column, results.published
    results.table(
        "The recipes: test accuracy in %",
        {
            "Published": published("FQN"),
            "Paper's recipe, exact": column("paper"),
            "Robust, exact": column("robust"),
            "Robust, 1,000 shots": column("robust", "1000 shots"),
            "Robust, 100 shots": column("robust", "100 shots"),
            "MiniRocket": column("minirocket"),
        },
    )
    results.table(
        "Table 1: test accuracy in %",
        {
            "FQN": column("paper"),
            "FQN, last epoch": column("paper-last"),
            "FQN, published": published("FQN"),
            "FCN, last epoch": column("fcn"),
        }
        | {f"{model}, published": published(model) for model in ("FCN", "ModernTCN", "QuanvNet")},
    )
    models = {"FQN": "paper-last", "FCN": "fcn", "FCN*": "fcn-matched"}
    results.table(
        "Table 2: training / validation / test loss at the last epoch; FCN* matches FQN's parameters",
        {name: results.averaged(variant, "losses", "{:.2f}") for name, variant in models.items()}
        | {
            f"{name} parameters": results.averaged(variant, "parameters", "{:,.0f}")
            for name, variant in models.items()
        }
        | {"FCN* accuracy": column("fcn-matched")},
    )
    for recipe in ("paper", "robust"):
        sampled = {f"{shots:,} shots": column(recipe, f"{shots} shots") for shots in SHOTS[recipe]}
        results.table(
            f"Table 6, {recipe} recipe: test accuracy in % with true sampling",
            sampled | {"Exact": column(recipe)},
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/fqn-paper"))
    parser.add_argument("--sets", nargs="+", help="only these data sets")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--run", nargs="*", choices=VARIANTS, default=VARIANTS, help="with none, only print")
    options = parser.parse_args()
    found = (
        sorted(path.name for path in options.folder.iterdir() if path.is_dir())
        if options.folder
        else PUBLISHED
    )
    results = Results(options.out, options.sets or list(found), options.seeds)
    for seed in results.seeds:
        for name in results.names:
            for variant in options.run:
                if not (path := results.path(name, variant, seed)).exists():
                    dataset = quanvo.data.load(options.folder / name if options.folder else name)
                    result = measure(dataset, variant, seed, path.with_suffix(""))
                    path.parent.mkdir(parents=True, exist_ok=True)
                    write_atomically(path, json.dumps(result).encode())
    print_tables(results)


if __name__ == "__main__":
    main()
