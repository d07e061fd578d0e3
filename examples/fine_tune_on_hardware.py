"""Train under a device's simulated noise, then fine-tune and evaluate on its QPU, within a quote.

    python examples/fine_tune_on_hardware.py             against Quanvo's stand-in for IBM
    python examples/fine_tune_on_hardware.py --url URL   against a service with a real account

With --url the key is QUANVO_API_KEY, the script asks before it spends, and running it again resumes. The data
are ItalyPowerDemand, from the UCR archive, which ships with aeon.
"""

import argparse
import tempfile
from pathlib import Path

import quanvo
from quanvo.training.evaluation import evaluation_work
from quanvo_service.stand_in import StandIn, TrialService

DATA, TEST_CASES, SEED = "ItalyPowerDemand", 200, 0
NETWORK = {"dim": 4, "depth": 1, "kernel_size": 2, "embed_kernel": 7, "embed_stride": 4}  # 4 qubits at most
CAP = 500  # QPU seconds for fine-tuning; the evaluation gets a fifth of that, so both fit in the free plan


def run(out, access, input_gradient, ask):
    options = {"shots": 1000, "input_gradient": input_gradient, "seed": SEED}
    simulated, tuned = out / "simulated", out / "tuned"

    def on_qpu(cap):
        return quanvo.Backend("ibm:ibm_fez", max_qpu_seconds=cap, **options, **access)

    def confirm(question):
        if ask and input(f"{question} [y/N] ").strip().lower() != "y":
            raise SystemExit("Nothing was sent.")

    device = quanvo.Backend("fast:fake_fez", **options)
    plain = {"seed": SEED, "controls": False, "report": False}
    quanvo.train(DATA, simulated, backend=device, epochs=50, test_cases=TEST_CASES, **NETWORK, **plain)

    quotes = []

    def approve(backend, tuning):
        """Fine-tuning keeps the model's shape, so its evaluation can be quoted beforehand too."""
        evaluation = evaluation_work(simulated, backend, cases=TEST_CASES, seed=SEED)
        quotes.extend([tuning.quote, evaluation.quote])
        print(f"\nEvaluation\n{evaluation}")
        total = quotes[0].total + quotes[1].total
        print(f"\nTotal quote: {total.usage.qpu_seconds:.1f} QPU seconds, ${total.dollars:.2f}")
        confirm("Spend this?")

    steps = {"max_steps": 10, "test_cases": 10, "refit_cases": 67}  # BatchNorm sees all training cases
    tuning = quanvo.train(DATA, tuned, init=simulated, backend=on_qpu(CAP), approve=approve, **steps, **plain)
    if not quotes:  # an earlier call finished the fine-tuning
        confirm("Pay for the evaluation?")
    scores = quanvo.evaluate(tuned, backend=on_qpu(CAP / 5), cases=TEST_CASES, seed=SEED)
    spent = tuning.metrics["usage"]["qpu_seconds"] + scores["usage"]["qpu_seconds"]
    print(f"Spent: {spent:.1f} QPU seconds")
    print(f"Accuracy on ibm:ibm_fez: {scores['test_accuracy']:.1%} of {scores['test_cases']} test cases")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--url", help="a Quanvo service with an IBM account")
    parser.add_argument("--out", type=Path, help="where to keep the two runs")
    parser.add_argument("--input-gradient", choices=["ideal", "parameter-shift"], default="ideal")
    arguments = parser.parse_args()
    if arguments.url:
        out = arguments.out or Path("runs", "on-hardware")
        return run(out, {"url": arguments.url}, arguments.input_gradient, ask=True)
    with tempfile.TemporaryDirectory() as folder, StandIn() as ibm, TrialService(ibm) as service:
        return run(arguments.out or Path(folder), service.access, arguments.input_gradient, ask=False)


if __name__ == "__main__":
    main()
