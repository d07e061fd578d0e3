"""The HQD paper's Figure 1: images, max pooled and quantum pooled with a 3×3 window, stride 2, padding 1.

python -m benchmarks.hqd_picture DATA docs/results/hqd.png
"""

import sys

import numpy as np
import torch
from matplotlib.figure import Figure

import quanvo


def main(source, path):
    cases = quanvo.data.load(source).train
    names, firsts = (found[:10] for found in np.unique(cases.y, return_index=True))
    images = torch.from_numpy(cases.x[firsts]) / 255
    torch.manual_seed(0)
    quantum = quanvo.nn.QuantumPool2d(3, 2, 1)(images).detach()
    low, high = quantum.amin((1, 2, 3), keepdim=True), quantum.amax((1, 2, 3), keepdim=True)
    rows = {
        "original": images,
        "max pooled": torch.nn.MaxPool2d(3, 2, 1)(images),
        "quantum pooled": (quantum - low) / (high - low),
    }
    figure = Figure(figsize=(1.2 * len(names), 3.9), layout="constrained")
    grid = figure.subplots(len(rows), len(names), subplot_kw={"xticks": [], "yticks": []})
    for axes, (title, batch) in zip(grid, rows.items(), strict=True):
        axes[0].set_ylabel(title)
        for axis, image in zip(axes, batch, strict=True):
            axis.imshow(image.permute(1, 2, 0), cmap="gray", interpolation="nearest")
    for axis, name in zip(grid[0], names, strict=True):
        axis.set_title(name, fontsize="medium")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
