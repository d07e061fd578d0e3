"""A 3×3 HQD layer, forward and backward, with each of the paper's channels: Quanvo against PennyLane.

PennyLane runs noiseless circuits on the faster of default.qubit and Lightning, and channels on
default.mixed. It gets as many windows as suit it best, and times are compared per window.
"""

import argparse
from functools import partial

import pennylane as qml
import torch
from torch.nn import functional

import quanvo
from benchmarks.timing import duration, figure, print_table, side_by_side

P = 0.05
CHANNELS = {
    "depolarizing": lambda wire: qml.DepolarizingChannel(0.75 * P, wire),  # it counts only X, Y and Z
    "amplitude_damping": lambda wire: qml.AmplitudeDamping(P, wire),
    "phase_flip": lambda wire: qml.PhaseFlip(P, wire),
    "bit_flip": lambda wire: qml.BitFlip(P, wire),
}


def peer_layer(device, method, theta, channel, at):
    def noise(place, *wires):
        for wire in wires if at == place else ():
            CHANNELS[channel](wire)

    @qml.qnode(qml.device(device, wires=9), interface="torch", diff_method=method)
    def circuit(pixels, theta):
        for wire in range(9):
            if wire % 2:
                noise("gates", *qml.Hadamard(wire).wires)
            noise("gates", *(qml.RZ if wire % 2 else qml.RX)(pixels[:, wire], wire).wires)
            noise("gates", *qml.RY(theta[wire], wire).wires)
        for wire in range(8):
            noise("gates", *qml.CNOT([wire, wire + 1]).wires)
        noise("end", *range(9))
        return qml.expval(qml.dot([1 / 9] * 9, [qml.Z(wire) for wire in range(9)]))

    return lambda x: circuit(functional.unfold(x, 3, stride=3).transpose(1, 2).reshape(-1, 9), theta)


def step(layer, x):
    x = x.detach().requires_grad_()
    outputs = layer(x).flatten()
    outputs.sum().backward()
    return outputs.detach(), x.grad


def time_peer(pool, channel, at, device, method, windows):
    """Seconds a window, and the largest difference from Quanvo's values and gradients."""
    x, results = torch.randn(windows, 1, 3, 3, dtype=torch.float64), []
    layer = peer_layer(device, method, pool.theta, channel, at)
    (seconds,) = side_by_side(lambda: results.append(step(layer, x)), rounds=1 if channel else 5)
    error = max((ours - theirs).abs().max() for ours, theirs in zip(step(pool, x), results[0], strict=True))
    return seconds / windows, error, device


def compare(channel, at):
    pool = quanvo.nn.QuantumPool2d(3, dtype=torch.float64)
    if channel:
        quanvo.set_backend(pool, quanvo.Backend(noise={"channel": channel, "p": P, "at": at}))
        peers = [("default.mixed", "backprop", 2)]
    else:
        peers = [("default.qubit", "backprop", 256), ("lightning.qubit", "adjoint", 32)]
    x = torch.randn(16, 16, 24, 24, dtype=torch.float64)
    ours = side_by_side(partial(step, pool, x), rounds=9)[0] / (x.numel() / 9)
    peer, error, device = min(time_peer(pool, channel, at, *peer) for peer in peers)
    return (
        channel or "none",
        at or "",
        f"{figure(ours * 1e9)} ns",
        duration(peer),
        device,
        f"{figure(peer / ours)}×",
        f"{error:.0e}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channels", nargs="*", choices=CHANNELS, default=list(CHANNELS))
    cases = [(None, None)] + [(c, at) for c in parser.parse_args().channels for at in ("end", "gates")]
    torch.manual_seed(0)
    print_table(
        ["channel", "at", "Quanvo, a window", "PennyLane, a window", "on", "ratio", "largest difference"],
        (compare(*case) for case in cases),
    )


if __name__ == "__main__":
    main()
