"""Each private interface of Qiskit, Aer and qiskit-machine-learning still does what Quanvo needs.

If one does not, mend the module that its test names before widening the range in pyproject.toml.
"""

import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit_aer.primitives import SamplerV2

from quanvo.interop import qiskit_internals
from quanvo_circuits.simulators import aer


def test_qiskit_lists_an_expressions_operations_for_qiskit_internals():
    a, b = Parameter("a"), Parameter("b")
    steps = qiskit_internals.expression_steps((a / b).sin())
    assert [operation for operation, *_ in steps] == ["DIV", "SIN"]
    assert [operand for _, *operands in steps for operand in operands if operand is not None] == [a, b]


def test_qiskit_starts_a_primitive_job_for_qiskit_internals():
    job = qiskit_internals.started_job(lambda: "answer")
    assert (job.result(), job.done()) == ("answer", True)


def test_aer_seeds_each_binding_a_fixed_stride_after_the_last_for_simulators_aer():
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("angle"), 0)
    circuit.measure_all()

    def last_row(rows, seed):
        (result,) = SamplerV2(seed=seed).run([(circuit, [[1.5]] * rows)], shots=100).result()
        return result.data.meas.array[-1].tobytes()

    assert last_row(3, seed=5) == last_row(1, seed=5 + 2 * aer._SEED_STRIDE) != last_row(1, seed=5)


def test_qiskit_machine_learning_calls_the_hooks_of_interop_gradient():
    gradients = pytest.importorskip("qiskit_machine_learning.gradients")
    calls = []

    class Hooked(gradients.BaseEstimatorGradient):
        _validate_arguments = staticmethod(lambda *lists: calls.append(len(lists)))

        def _run(self, circuits, observables, values, parameters, **options):
            return self._estimator, dict(self._default_options), options

    hooked = Hooked("estimator")
    hooked.update_default_options(precision=0.1)
    assert hooked.run([], [], [], []).result() == ("estimator", {"precision": 0.1}, {"precision": 0.1})
    assert calls == [4]
