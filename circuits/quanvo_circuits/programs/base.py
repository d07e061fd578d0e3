"""The form that every circuit takes before it is planned."""

from abc import ABC, abstractmethod
from typing import TypeAlias

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.result import Result
from quanvo_circuits.contract.specs import HqdSpec, Quanv1dSpec
from quanvo_circuits.gates.circuit import Circuit
from quanvo_circuits.request import Target

# A built-in circuit whose means have a formula, as long as its gates are ideal. `fast` prefers that to gates.
ClosedForm: TypeAlias = Quanv1dSpec | HqdSpec


class Program(ABC):
    """A circuit description lowered to gate angles.

    Each patch gives `copies` bindings, and each binding runs on every one of `circuits`. "Means" are the
    observables of all circuits side by side, with shape (patches, copies, observables). Gradients carry
    an axis of cotangents after the patches: one for a backward pass, one per output for a Jacobian.
    """

    circuits: tuple[Circuit, ...]
    slots: dict[Target, range | tuple[int, ...]]  # the angles that depend on each target
    copies = 1
    weights_act_on_means = False  # weight gradients then come from `mean_gradients`, and cost no circuit
    closed_form: ClosedForm | None = None
    always_shifted: tuple[Target, ...] = ()  # targets for which the gates' exact gradient is of no use

    @property
    def footprint(self) -> Circuit:
        """A circuit with the entangling gates of all `circuits`. A device's regions are chosen for it."""
        return self.circuits[0]

    @abstractmethod
    def angles(self, patches: Array) -> Array:
        """Compute the gates' angles, with shape (patches, copies, slots)."""

    @abstractmethod
    def result(self, means: Array, variances: Array) -> Result:
        """Turn the means and their variances into expectations and standard errors."""

    @abstractmethod
    def to_means(self, cotangents: Array) -> Array:
        """Pull (patches, cotangents, outputs) back to (patches, cotangents, copies, observables)."""

    @abstractmethod
    def chain(self, patches: Array, d_angles: Array, target: Target, by_shifts: bool) -> dict[str, Array]:
        """Pull (patches, cotangents, copies, slots) back to the target's arrays, by name.

        `by_shifts` says that the slopes were measured with `shifted` bindings.
        """

    def shifted(self, patches: Array, angles: Array, moved: Array) -> Array:
        """Give the bindings that stand for `angles` with some slots `moved`: (patches, variants, slots)."""
        return moved

    def samples(self, outcomes: Array) -> Array:
        """Make the result's samples from the first circuit's outcomes, of shape (patches, shots)."""
        return outcomes

    def mean_gradients(self, means: Array, cotangent: Array | None) -> dict[str, Array]:
        """Compute the weight gradients from the means alone, where `weights_act_on_means`."""
        raise NotImplementedError
