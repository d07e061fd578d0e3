"""Qiskit's observables as sums of Pauli labels."""

from collections.abc import Mapping
from typing import TypeAlias

from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Pauli, SparseObservable, SparsePauliOp

from quanvo_circuits.contract.custom_spec import MAX_TERMS
from quanvo_circuits.contract.errors import InvalidRequest, shown

ObservableLike: TypeAlias = SparsePauliOp | SparseObservable | Pauli | str | Mapping[str, float]

_NO_PAULIS = str.maketrans("", "", "XYZ")


def pauli_sum(observable: ObservableLike, field: str = "observables") -> dict[str, float]:
    """Find the real coefficient of each Pauli label."""
    try:
        if isinstance(observable, Mapping):
            sparse = SparseObservable.from_list(list(observable.items()))
        else:
            sparse = SparseObservable(Pauli(observable) if isinstance(observable, str) else observable)
    except (QiskitError, TypeError, ValueError) as error:
        problem = f"expected Pauli terms with numbers as coefficients, got {shown(observable)}"
        remedy = 'Give a label of I, X, Y and Z such as "ZI", a dict such as {"ZI": 0.5}, or a SparsePauliOp.'
        if isinstance(observable, str) and observable and not observable.strip("01"):
            remedy += " For the chances of outcomes, use `probabilities`."
        raise InvalidRequest(field, problem, remedy) from error
    # Each projector doubles a term.
    if sum(2 ** len(letters.translate(_NO_PAULIS)) for letters, _, _ in sparse.to_sparse_list()) > MAX_TERMS:
        problem = f"it has more than the limit of {MAX_TERMS:,} Pauli terms"
        raise InvalidRequest(field, problem, "Split it, or for projectors on outcomes use `probabilities`.")
    terms: dict[str, complex] = {}
    for letters, qubits, coefficient in sparse.as_paulis().to_sparse_list() or [("", [], 0)]:
        letter_on = dict(zip(qubits, letters, strict=True))
        label = "".join(letter_on.get(qubit, "I") for qubit in reversed(range(sparse.num_qubits)))
        terms[label] = terms.get(label, 0) + coefficient
    rounding = 1e-12 * max(map(abs, terms.values()))
    for label, coefficient in terms.items():
        if abs(coefficient.imag) > rounding:
            problem = f"it is not Hermitian: {shown(label)} has the coefficient {coefficient}"
            raise InvalidRequest(field, problem, "Give each Pauli term a real coefficient.")
    return {label: coefficient.real for label, coefficient in terms.items()}
