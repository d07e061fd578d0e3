"""What a QPU was paid for is kept, and a model at chance is not paid for unasked."""

from pathlib import Path

import numpy as np
import pytest

import quanvo
from harness.lab import SMALL
from quanvo.training import AtChance, Evaluation

QUIET = {"recipe": "robust", "controls": False, "progress": False, "test_share": 0.3, **SMALL}
Y = np.array(["low", "high"] * 10)
X = np.where(Y == "high", 1.0, -1.0)[:, None] + np.random.default_rng(0).normal(0, 0.1, (20, 16))


@pytest.fixture
def qpu(lab):
    def backend(**options):
        access = {"url": lab.url, "api_key": lab.key, "max_qpu_seconds": 60}
        return quanvo.Backend("ibm:ibm_manila", **{"shots": 200} | access | options)

    return backend


def test_a_paid_evaluation_is_kept_with_its_provenance_and_bought_once(qpu, ibm, tmp_path):
    run = quanvo.train((X, Y), tmp_path, epochs=30, **QUIET)
    first = quanvo.evaluate(run, backend=qpu())
    saved, paid = Evaluation.read(Path(first["saved"])), set(ibm.jobs)
    assert {name for job in saved.jobs for name in job["provider_jobs"]} == paid
    assert saved.usage["qpu_seconds"] == pytest.approx(ibm.charged_seconds, abs=0.05)
    assert all(job["calibrated_at"] and job["regions"] for job in saved.jobs)
    assert all(name in (tmp_path / "report.html").read_text() for name in paid)
    assert not list(tmp_path.glob("pending-*"))

    assert quanvo.evaluate(run, backend=qpu(seed=0, max_qpu_seconds=1, url=None)) == first | {"reused": True}
    assert quanvo.predict(run, run.test_cases.x, backend=qpu()).prediction.tolist() == saved.predictions
    assert set(ibm.jobs) == paid

    again = quanvo.evaluate(run, backend=qpu(), anew=True)
    assert (len(ibm.jobs), again["reused"]) == (2 * len(paid), False)
    assert Evaluation.read(Path(first["saved"])) == saved
    assert [row.kind for row in quanvo.compare(run).rows] == ["exact", "QPU", "control"]


def test_a_model_at_chance_is_paid_for_only_if_the_user_insists(qpu, ibm, tmp_path):
    run = quanvo.train((X, Y), tmp_path, max_steps=0, refit_cases=0, report=False, **QUIET)
    poor = {"shots": 1, "mitigation": "none"}
    for call in (quanvo.evaluate, lambda run, **more: quanvo.predict(run, X[:2], **more)):
        with pytest.raises(AtChance, match="--insist"):
            call(run, backend=qpu(**poor))
    assert not ibm.jobs
    bought = quanvo.predict(run, X[:2], backend=qpu(**poor), insist=True)
    jobs = len(ibm.jobs)
    assert quanvo.predict(run, X[:2], backend=qpu(**poor)).equals(bought)
    assert len(ibm.jobs) == jobs > 0
