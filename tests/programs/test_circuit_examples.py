from examples import henderson_quanvolution, qiskit_model_on_the_service


def test_hendersons_quanvolution_reads_digits():
    assert henderson_quanvolution.main(["--images", "240", "--filters", "2"]) > 0.6


def test_a_qiskit_classifier_trains_on_the_service(service_url):
    assert qiskit_model_on_the_service.main(["--url", service_url]) >= 0.85
