"""The narrow network's training step against its classical twin's, and a whole run against `robust`'s.

python -m benchmarks.narrow_step
"""

import itertools
import tempfile

import numpy as np

import quanvo
from benchmarks.fqn_paper import prepared
from benchmarks.timing import duration, print_table, side_by_side

STEPS = 50
SHAPES = {  # cases, the shape of one, classes
    "short series": (64, (1, 24), 2),
    "series": (64, (1, 128), 4),
    "many classes": (128, (1, 300), 40),
    "long, 6 channels": (64, (6, 2000), 5),
    "grey images": (128, (1, 28, 28), 10),
    "colour images": (128, (3, 32, 32), 10),
}


def noise(cases, shape, classes):
    return np.random.default_rng(0).normal(size=(cases, *shape)), (np.arange(cases) % classes).astype(str)


def steps_of(data, model):
    steps = prepared(data, {"model": model, "epochs": 10**4, "test_share": 0}).trainer().steps()
    return lambda: list(itertools.islice(steps, STEPS))


def step_row(name):
    data = noise(*SHAPES[name])
    ours, twin = side_by_side(steps_of(data, "fqn"), steps_of(data, "fcn"), rounds=9)
    return name, duration(ours / STEPS), duration(twin / STEPS), f"{ours / twin:.2f}×"


def run_row(name):
    def run(recipe):
        with tempfile.TemporaryDirectory() as folder:
            quanvo.train(name, folder, recipe=recipe, progress=False)

    narrow, robust = side_by_side(lambda: run("narrow"), lambda: run("robust"), rounds=1)
    return name, duration(narrow), duration(robust), f"{narrow / robust:.2f}×"


if __name__ == "__main__":
    print_table(["a step of 32 cases", "narrow", "classical twin", "ratio"], map(step_row, SHAPES))
    sets = "ItalyPowerDemand", "GunPoint", "OSULeaf"
    print_table(["a run, with controls and report", "narrow", "robust", "ratio"], map(run_row, sets))
