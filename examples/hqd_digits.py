"""Train a small network with quantum pooling on scikit-learn's digits, through the service, on noisy Aer.

    python examples/hqd_digits.py [--epochs 4] [--cases 1797] [--url URL]

One pooling window in eight is a circuit. Its gradients, for the circuit's weights and for the convolution
before it, come from shifted circuits.
"""

import argparse
import contextlib

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

import quanvo
from quanvo.remote import private_service

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=4)
parser.add_argument("--cases", type=int, help="use only this many of the 1,797 images")
parser.add_argument("--url", help="a running service; without it, one starts for this run")
options = parser.parse_args()

digits = load_digits()
images = torch.tensor(digits.images[: options.cases, None] / 16, dtype=torch.float32)
labels = torch.tensor(digits.target[: options.cases])
x_train, x_test, y_train, y_test = train_test_split(images, labels, test_size=0.25, random_state=0)

torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(1, 6, 3),
    nn.ReLU(),
    quanvo.nn.QuantumPool2d(2, every=8),
    nn.Flatten(),
    nn.Linear(6 * 3 * 3, 10),
)
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)

with contextlib.nullcontext(options.url) if options.url else private_service() as url:
    noise = {"channel": "depolarizing", "p": 0.02, "at": "gates"}
    backend = quanvo.Backend("aer", noise=noise, url=url)
    quanvo.set_backend(model, backend)
    for epoch in range(1, options.epochs + 1):
        losses = []
        for rows in torch.randperm(len(x_train)).split(32):
            loss = nn.functional.cross_entropy(model(x_train[rows]), y_train[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(
            f"epoch {epoch}: loss {sum(losses) / len(losses):.3f}, {backend.usage.circuits:,} circuits so far"
        )
    with torch.no_grad():
        accuracy = (model.eval()(x_test).argmax(1) == y_test).float().mean()

print(f"Test accuracy {accuracy:.1%} on {len(y_test)} images")
