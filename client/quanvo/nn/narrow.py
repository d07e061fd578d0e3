"""Quanvolution by many 3-qubit circuits, each over eight picked values."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from quanvo.nn.base import MomentLayer
from quanvo.nn.compute import fused, tensor_forms
from quanvo.nn.compute.jobs import MOMENT_FILTERS, count_as_jobs, measure_moments, run_circuit
from quanvo.nn.windows import whole_number
from quanvo_circuits.gates.readout import PERFECT

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

WIRES, PATCH_LENGTH = 3, 8


class NarrowQuanv(MomentLayer):
    """Runs a 3-qubit circuit on each patch of eight picked values, and averages the patches of each bin.

    It maps (batch, in_features) to (batch, groups × filters × 3, bins). A group gives each of its eight
    values a learned `gain` and `level`, encodes them as `Quanv1d` does, and applies U(π·theta, 0, lam) to
    every wire once for each filter. Three qubits keep a chip's noise low, and dozens fit on it side by side.

    Args:
        in_features: The values of a sample.
        picks: The features that make each patch, with shape (groups, bins, patches, 8).
        filters: The filters of each group. They share their measurements, so more cost no QPU time.
        shots: What `shots="auto"` gives each circuit. Training on an exact backend imitates that many.
        summed: Add up each filter's wires, bins and groups, which gives the shape (batch, filters).

    Examples:
        >>> import quanvo, torch
        >>> picks = torch.randint(20, (4, 2, 5, 8))
        >>> quanvo.nn.NarrowQuanv(20, picks, filters=2)(torch.randn(3, 20)).shape
        torch.Size([3, 24, 2])
    """

    picks: Tensor

    def __init__(
        self, in_features: int, picks: Tensor, filters: int = 1, shots: int = 32, summed: bool = False
    ) -> None:
        super().__init__()
        self.in_features, self.summed = whole_number("in_features", in_features), summed
        self.shots = self.training_shots = whole_number("shots", shots)
        self.register_buffer("picks", torch.as_tensor(picks, dtype=torch.long).clone())
        self._check_picks()
        self.register_load_state_dict_post_hook(_check_loaded_picks)
        groups = len(self.picks)
        self.gain, self.level = (nn.Parameter(torch.empty(groups, PATCH_LENGTH)) for _ in range(2))
        shape = groups, whole_number("filters", filters), WIRES
        self.theta, self.lam = nn.Parameter(torch.empty(shape)), nn.Parameter(torch.empty(shape))
        self.reset_parameters()

    def _check_picks(self) -> None:
        """Refuse picks that would make a kernel read outside its input."""
        picks = self.picks
        if picks.ndim != 4 or picks.shape[3] != PATCH_LENGTH or not picks.numel():
            raise ValueError(f"picks: expected shape (groups, bins, patches, 8), got {tuple(picks.shape)}")
        if picks.min() < 0 or picks.max() >= self.in_features:
            found = f"{int(picks.min())} to {int(picks.max())}"
            raise ValueError(f"picks: expected features from 0 to {self.in_features - 1}, got {found}")

    def reset_parameters(self) -> None:
        """Put the weights back to a random start, drawn from `generator`."""
        for weights in (self.gain, self.level):
            nn.init.normal_(weights, generator=self.generator)
        for angles in (self.theta, self.lam):
            nn.init.uniform_(angles, -1, 1, generator=self.generator)

    def circuit(self) -> "QuantumCircuit":
        """Build the circuit of the encoding and one filter."""
        from quanvo_circuits.drawing import quanv1d_circuit

        return quanv1d_circuit(WIRES, 1)

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim != 2 or x.shape[1] != self.in_features:
            raise ValueError(f"x: expected shape (batch, {self.in_features}), got {tuple(x.shape)}")
        backend, (groups, bins, patches, _) = self.backend, self.picks.shape
        draws = self._shot_draws(x, groups * 2 * WIRES * bins, len(x), 1) if self._imitates_shots else None
        if backend is None or backend.direct_readout == PERFECT:
            y = self._noiseless(x, self.theta, self.lam, draws, self.summed)
            if y is not None:
                shifted = (PATCH_LENGTH - 1) * self._shifts_encoding(x)
                circuits = 2 * x.shape[0] * groups * bins * patches  # all-X and all-Z
                count_as_jobs(backend, y, circuits, shifted)
                return y
        literal = backend and backend.options.plan == "literal"
        y = self._literal(x) if literal else self.filter(self.moments(x))
        if draws is None:
            return y
        with torch.no_grad():
            _, deviations = self._mean_moments(x, self.gain, self.level)
        return y + self._filtered(deviations * self._by_sample(draws), self.theta, self.lam, self.summed)

    def moments(self, x: Tensor) -> Tensor:
        """Measure each bin's mean ⟨X⟩ and ⟨Z⟩, with shape (batch, groups, 2, 3, bins)."""
        backend = self.backend
        noiseless = backend is None or backend.direct_readout == PERFECT
        ideal = backend and backend.options.input_gradient == "ideal" and self._shifts_encoding(x)
        if noiseless or ideal:
            theta = self.theta.new_tensor(MOMENT_FILTERS)[:, None].expand(len(self.picks), 2, WIRES)
            if (y := self._noiseless(x, theta, torch.zeros_like(theta), None, False)) is not None:
                exact = y.unflatten(1, (-1, 2, WIRES))
                if noiseless:
                    return exact
                with torch.no_grad():  # the job gives the values, and the kernel their gradient
                    error = self._by_job(x) - exact
                return exact + error
        return self._by_job(x)

    def filter(self, moments: Tensor) -> Tensor:
        """Turn `moments` into the layer's outputs, without running a circuit."""
        terms = moments.shape[1] * WIRES * moments.shape[4] if self.summed else 1
        return self._filtered(moments, self.theta, self.lam, self.summed) + terms * self._offset

    @property
    def patches_per_value(self) -> int:
        return self.picks.shape[2]

    def _shifts_encoding(self, x: Tensor) -> bool:
        return torch.is_grad_enabled() and any(t.requires_grad for t in (x, self.gain, self.level))

    def _noiseless(
        self, x: Tensor, theta: Tensor, lam: Tensor, draws: Tensor | None, summed: bool
    ) -> Tensor | None:
        """Compute the outputs without a job. None if a value is not finite."""
        tensor_form = partial(self._tensor_form, summed)
        return fused.narrow(tensor_form, self.picks, summed, x, self.gain, self.level, theta, lam, draws)

    def _tensor_form(
        self,
        summed: bool,
        x: Tensor,
        gain: Tensor,
        level: Tensor,
        theta: Tensor,
        lam: Tensor,
        draws: Tensor | None,
    ) -> Tensor:
        moments, deviations = self._mean_moments(x, gain, level)
        if draws is not None:
            moments = moments + deviations.detach() * self._by_sample(draws)
        return self._filtered(moments, theta, lam, summed).to(x.dtype)

    def _mean_moments(self, x: Tensor, gain: Tensor, level: Tensor) -> tuple[Tensor, Tensor]:
        """Compute each bin's noiseless moments, and their standard deviations in one shot."""
        moments = tensor_forms.moments(self._patches(x, gain, level), WIRES, 1.0).movedim(2, -1)
        return moments.mean(2), (1 - moments**2).clamp(min=0).sum(2).sqrt() / self.patches_per_value

    def _by_sample(self, draws: Tensor) -> Tensor:
        return draws.view(len(self.picks), 2, WIRES, self.picks.shape[1], -1).movedim(-1, 0)

    @staticmethod
    def _filtered(moments: Tensor, theta: Tensor, lam: Tensor, summed: bool) -> Tensor:
        turn = math.pi * theta
        shares = torch.stack([-turn.sin() * lam.cos(), turn.cos()], 2).to(moments.dtype)
        if summed:
            return torch.einsum("gfmw,ngmwb->nf", shares, moments)
        return (shares[..., None] * moments[:, :, None]).sum(3).flatten(1, 3)

    def _patches(self, x: Tensor, gain: Tensor, level: Tensor) -> Tensor:
        """Pick the values to encode, with shape (batch, groups, bins, patches, 8)."""
        return torch.addcmul(level[:, None, None], gain[:, None, None], x[:, self.picks])

    def _by_job(self, x: Tensor) -> Tensor:
        patches = self._patches(x, self.gain, self.level)
        moments = measure_moments(self, patches.flatten(0, 3), WIRES, 1.0) - self._offset
        return moments.unflatten(0, patches.shape[:4]).mean(3).movedim(2, -1).to(x.dtype)

    def _literal(self, x: Tensor) -> Tensor:
        """Run every filter's own circuit, in one job for each group."""
        filters, outputs = self.theta.shape[1], []
        describe: Any = partial(dict, kind="quanv1d", out_channels=filters * WIRES)
        groups = self._patches(x, self.gain, self.level).unbind(1)
        for patches, theta, lam in zip(groups, self.theta[:, :, None], self.lam[:, :, None], strict=True):
            weights = {"theta": theta, "phi": torch.zeros_like(theta), "lam": lam}
            y = run_circuit(self, describe, patches.flatten(0, 2), filters * WIRES, **weights)
            outputs.append(y.unflatten(0, patches.shape[:3]).mean(2).mT)
        y = torch.cat(outputs, 1)
        return y.unflatten(1, self.theta.shape).sum((1, 3, 4)) if self.summed else y

    def extra_repr(self) -> str:
        groups, bins, patches, _ = self.picks.shape
        sizes = f"groups={groups}, bins={bins}, patches={patches}, filters={self.theta.shape[1]}"
        return f"{self.in_features}, {sizes}, shots={self.shots}"


def _check_loaded_picks(layer: NarrowQuanv, _: object) -> None:
    layer._check_picks()
