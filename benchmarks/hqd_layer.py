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
    "depolarizing": lambda wire: qml.DepolarizingChannel(
        0.75 * P, wire
    ),  # its p leaves out the identity's share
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


def compare(channel, at):
    pool = quanvo.nn.QuantumPool2d(3, dtype=torch.float64)
    if channel:
        quanvo.set_backend(pool, quanvo.Backend(noise={"channel": channel, "p": P, "at": at}))
        peers = [("default.mixed", "backprop", 2)]
    else:
        peers = [("default.qubit", "backprop", 256), ("lightning.qubit", "adjoint", 32)]
    x = torch.randn(16, 16, 24, 24, dtype=torch.float64)
    ours = side_by_side(partial(step, pool, x), rounds=9)[0] / (x.numel() / 9)
    times, error = {}, 0.0
    for device, method, windows in peers:
        few = torch.randn(windows, 1, 3, 3, dtype=torch.float64)
        peer = partial(step, peer_layer(device, method, pool.theta, channel, at), few)
        times[device] = side_by_side(peer, rounds=1 if channel else 5)[0] / windows
        error = max(error, *((a - b).abs().max() for a, b in zip(step(pool, few), peer(), strict=True)))
    device = min(times, key=times.get)
    peer = times[device]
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
