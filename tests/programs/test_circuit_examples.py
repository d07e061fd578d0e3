import runpy
from pathlib import Path


def run_example(name, *arguments):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))["main"](list(arguments))


def test_hendersons_quanvolution_reads_digits():
    assert run_example("henderson_quanvolution", "--images", "240", "--filters", "2") > 0.6


def test_a_qiskit_classifier_trains_on_the_service(service_url):
    assert run_example("qiskit_model_on_the_service", "--url", service_url) >= 0.85


def test_a_fidelity_kernel_keeps_its_accuracy_when_packed():
    accuracy, error, circuits = run_example("fidelity_kernel", "--device", "fast:fake_guadalupe")
    assert accuracy >= 0.8 and error < 0.06 and circuits <= 4950 / 2
