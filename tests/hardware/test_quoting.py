import json
import re

import pytest
import torch
from qiskit import QuantumCircuit
from typer.testing import CliRunner

import quanvo
from harness.lab import SMALL, job_body
from quanvo.cli import app
from quanvo.remote import Service
from quanvo.training.spending import Work
from quanvo_service.stand_in import FREE_INSTANCE, billing

FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in SMALL.items()]
BATCH = torch.ones(3, 1, 24)


def qpu(**options):
    return quanvo.Backend("ibm:ibm_manila", **{"shots": 200, "max_qpu_seconds": 500} | options)


def command(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


@pytest.fixture
def model():
    torch.manual_seed(0)
    return quanvo.models.FQN(1, 2, **SMALL)


def test_a_training_steps_quote_equals_what_then_runs(lab, ibm, model):
    backend = qpu(url=lab.url, api_key=lab.key)
    quote = quanvo.quote(model, BATCH, backend, training=True)
    assert (backend.usage.jobs, backend.state_dict()["calls"], ibm.jobs, model.embedding.backend) == (
        0,
        0,
        {},
        None,
    )
    assert list(quote.layers) == ["embedding", "blocks.0.conv", "projection"]
    quanvo.set_backend(model, backend)(torch.randn_like(BATCH)).sum().backward()
    assert quote.total.provider_jobs == len(ibm.jobs) == 5
    assert quote.total.usage.shots == backend.usage.shots == sum(job.executions for job in ibm.jobs.values())
    assert quote.total.usage.qpu_seconds == pytest.approx(ibm.charged_seconds, rel=0.15)
    assert quote.budget_left == 1000


@pytest.mark.parametrize("plan", ["shared", "literal"])
def test_each_cheaper_choice_costs_what_it_says(model, plan):
    def shots(**options):
        return quanvo.quote(
            model, BATCH, qpu(plan=plan, **options), training=True, repeats=7
        ).total.usage.shots

    offered = quanvo.quote(model, BATCH, qpu(plan=plan), training=True, repeats=7).cheaper
    actual = {"shots=50": shots(shots=50), 'input_gradient="ideal"': shots(input_gradient="ideal")}
    for left, frozen in ((2, [model.embedding, model.embedding_norm]), (1, [model.blocks])):
        for module in frozen:
            module.requires_grad_(False)
        actual[f"last_layers={left}"] = shots()
    assert {change: cost.usage.shots for change, cost in offered.items()} == actual


def test_the_command_line_spends_only_after_a_yes_and_as_quoted(lab, ibm, tmp_path, monkeypatch):
    qpu = ["--backend=ibm:ibm_manila", "--shots=100", "--url", lab.url, "--api-key", lab.key]
    work = ["ItalyPowerDemand", *FLAGS, "--max-steps=1", "--test-cases=4", "--refit-cases=0", *qpu]
    train = ["train", *work, "--out", tmp_path, "--no-report", "--no-controls"]
    quote = json.loads(command("quote", *work, "--json").stdout)["total"]

    assert "--yes accepts it" in command(*train, "--max-qpu-seconds=100").stderr
    assert "would stop half done" in command(*train, "--max-qpu-seconds=5", "--yes").stderr
    assert "without a cap" in command(*train, "--yes").stderr
    monkeypatch.setattr("quanvo.cli.quote._has_terminal", lambda: True)
    declined = CliRunner().invoke(app, [*map(str, train), "--max-qpu-seconds=100"], input="\n")
    assert (declined.exit_code, "Spend about" in declined.stderr, ibm.jobs) == (1, True, {})

    assert command(*train, "--max-qpu-seconds=100", "--yes").exit_code == 0
    assert quote["usage"]["shots"] == sum(job.executions for job in ibm.jobs.values())
    assert quote["provider_jobs"] == len(ibm.jobs)
    assert (
        json.loads(command("quote", tmp_path, "--cases=4", *qpu, "--json").stdout)["total"]["provider_jobs"]
        == 3
    )


def test_a_resumed_run_is_refused_if_the_rest_of_its_cap_falls_short(lab, model):
    backend = quanvo.Backend(**job_body(max_qpu_seconds=100)["backend"], url=lab.url, api_key=lab.key)
    backend.usage.qpu_seconds = 99
    with pytest.raises(quanvo.BudgetExceeded, match="--max-qpu-seconds leaves 1"):
        Work(backend, lambda counter: quanvo.set_backend(model, counter)(BATCH)).check_budget()


@pytest.fixture
def evaluation(lab, tmp_path):
    quanvo.train("ItalyPowerDemand", tmp_path, max_steps=1, controls=False, report=False, **SMALL)
    return lambda: [
        "evaluate",
        tmp_path,
        "--cases=2",
        "--backend=ibm:ibm_manila",
        "--shots=100",
        "--mitigation=none",  # the caps below leave no room for probes
        "--yes",
        "--insist",
        "--url",
        lab.url,
        "--api-key",
        lab.key,
    ]


def interrupt_after(monkeypatch, jobs):
    run_job, sent = Service._run_job, []

    def counted(self, request):
        sent.append(request)
        if len(sent) == jobs + 1:
            raise KeyboardInterrupt
        return run_job(self, request)

    monkeypatch.setattr(Service, "_run_job", counted)


def test_a_resumed_evaluation_needs_budget_only_for_what_is_unpaid(lab, ibm, evaluation, monkeypatch):
    lab.use_new_key(13)
    interrupt_after(monkeypatch, 2)
    assert (command(*evaluation(), "--max-qpu-seconds=13").exit_code, len(ibm.jobs)) == (130, 2)
    resumed = command(*evaluation(), "--max-qpu-seconds=13")
    assert (resumed.exit_code, len(ibm.jobs)) == (0, 3), resumed.output
    assert "paid or reserved 5.0 QPU seconds" in resumed.stderr


def test_the_advised_cap_also_lets_an_interrupted_run_finish(lab, ibm, tmp_path, monkeypatch):
    qpu = ["--backend=ibm:ibm_manila", "--shots=100", "--url", lab.url, "--api-key", lab.key]
    train = ["train", "ItalyPowerDemand", *FLAGS, "--max-steps=2", "--test-cases=4", "--refit-cases=0", *qpu]
    train += ["--out", tmp_path, "--no-report", "--no-controls"]
    train += ["--max-qpu-seconds", re.search(r"Give (\d+) or more", command(*train).stderr)[1]]
    for _ in range(2):  # in the second step, and in the test
        with monkeypatch.context() as patch:
            interrupt_after(patch, 6)
            assert command(*train, "--yes").exit_code == 130
    assert (command(*train, "--yes").exit_code, len(ibm.jobs)) == (0, 13)


def test_a_resumed_runs_question_does_not_understate_the_spend(ibm, evaluation, monkeypatch):
    ibm.slowness = 2
    interrupt_after(monkeypatch, 2)
    arguments = [str(word) for word in (*evaluation(), "--max-qpu-seconds=50") if word != "--yes"]
    command(*arguments, "--yes")
    ibm.slowness, before = 1, ibm.charged_seconds
    monkeypatch.setattr("quanvo.cli.quote._has_terminal", lambda: True)
    asked = CliRunner().invoke(app, arguments, input="y\n").stderr
    assert 0 < ibm.charged_seconds - before <= float(re.search(r"Spend about ([\d.]+)", asked)[1])


def test_a_failed_job_does_not_count_as_paid_work(ibm, evaluation):
    ibm.failures = [None, "chip fault"]
    assert "chip fault" in command(*evaluation(), "--max-qpu-seconds=13").stderr
    again = command(*evaluation(), "--max-qpu-seconds=13").stderr
    assert "paid or reserved 3.0 QPU seconds" in again
    assert ("would stop half done" in again, len(ibm.jobs)) == (True, 2)


def test_another_seed_is_other_work(ibm, evaluation, monkeypatch):
    interrupt_after(monkeypatch, 2)
    command(*evaluation(), "--max-qpu-seconds=60", "--cases=1029", "--shots=10")
    other = command(*evaluation(), "--max-qpu-seconds=60", "--cases=1029", "--shots=10", "--seed=1")
    assert other.exit_code == 0, other.stderr
    assert len(ibm.jobs) == 2 + 3


def test_a_quote_shows_the_instance_and_refuses_what_would_stall_there(lab, ibm, evaluation):
    ibm.instances[FREE_INSTANCE].used_elsewhere = 592
    refusal = command(*evaluation(), "--max-qpu-seconds=50").stderr
    assert "At IBM, the instance free (open plan, free) has 8 QPU seconds left." in refusal
    assert ("would stall" in refusal, ibm.jobs) == (True, {})


def test_the_command_asks_for_a_dry_run_and_says_whether_it_got_one(lab, ibm, tmp_path):
    (path := tmp_path / "job.json").write_text(json.dumps(job_body()))
    arguments = "quote", path, "--dry-run", "--url", lab.url, "--api-key", lab.key
    assert "These are estimates" in command(*arguments).stdout
    ibm.instances[FREE_INSTANCE].plan = billing.FLEX
    lab.forget_the_account()
    assert "passed IBM's dry run" in command(*arguments).stdout
    assert json.loads(command(*arguments, "--json").stdout)["instance"]["seconds_left"] == 600


def test_a_jobs_file_is_quoted_without_a_service_or_an_account(tmp_path):
    path = tmp_path / "job.json"
    path.write_text(json.dumps(job_body(4)))
    assert "at the calibration of fake_manila" in command("quote", path).stdout
    assert json.loads(command("quote", path, "--shots=10", "--json").stdout)["total"]["usage"]["shots"] == 20
    path.write_text("{")
    assert "cannot read a job" in command("quote", path).stderr


@pytest.mark.parametrize("options", [{}, {"name": "fast:fake_manila", "packing": True, "spacing": 1}])
def test_a_quote_for_layers_and_primitives_equals_what_runs(options):
    one, two = QuantumCircuit(2), QuantumCircuit(2)
    one.h(0), two.h(0), two.cx(0, 1)

    def work(backend):
        layer = quanvo.set_backend(quanvo.nn.Quanv1d(1, 2, 2), backend)
        layer(torch.zeros(1, 1, 4, requires_grad=True)).sum().backward()
        quanvo.Estimator(backend).run([(one, {"ZZ": 1}), (two, {"ZZ": 1, "XX": 1})]).result()
        measured = two.measure_all(inplace=False)
        quanvo.Sampler(backend).run([(measured, None, 10), (measured, None, 30)]).result()

    backend = quanvo.Backend(**options)
    quoted = quanvo.quote_work(work, backend).total.usage
    assert backend.usage.jobs == 0
    work(backend)
    assert (quoted.circuits, quoted.shots) == (backend.usage.circuits, 40)
