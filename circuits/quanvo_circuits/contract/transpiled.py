"""A circuit as it really runs, as a quote describes it."""

from pydantic import Field

from quanvo_circuits.contract.values import Reply


class TranspiledGate(Reply):
    """One of Qiskit's standard gates."""

    name: str
    qubits: tuple[int, ...] = Field(description="Positions in the circuit's `qubits`")
    params: tuple[float | str, ...] = Field((), description='Numbers, or sums such as "1.0*x[3] + 3.14"')


class TranspiledCircuit(Reply):
    """One measurement setting in the backend's gates. x[i] is the i-th angle that data and weights decide."""

    qubits: tuple[int, ...] = Field(description="On a device, the physical qubits of the best region")
    gates: tuple[TranspiledGate, ...]
    angles: int = Field(description="The length of x")
    measured: tuple[int, ...] = Field(description="For each bit of an outcome, a position in `qubits`")
    depth: int = Field(description="With the measurement")
    two_qubit_gates: int
    seconds: float | None = Field(None, description="Of one execution on a device, with the measurement")
    fidelity: float | None = Field(None, description="The estimated chance of no error on a device")
    regions: int = Field(1, description="The copies that run side by side")
