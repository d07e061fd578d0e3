"""The part of a run that happens on a device: measuring each layer once, learning from that, and the test."""

import copy
import dataclasses
from functools import partial
from pathlib import Path

from rich.console import Console

from quanvo._backend import Backend
from quanvo.nn import set_backend
from quanvo.training.chance import refuse_chance, simulated_twin
from quanvo.training.fitting.adapting import Measurements, train_on_measurements
from quanvo.training.fitting.model import TrainedModel
from quanvo.training.fitting.progress import run_name
from quanvo.training.preparing.study import Study
from quanvo.training.records.evaluations import BEFORE_ADAPTING
from quanvo.training.records.files import read_json, write_json
from quanvo.training.records.folder import DEVICE_FILE
from quanvo.training.records.metrics import Metrics, score_text
from quanvo.training.scoring import score_on
from quanvo.training.spending import Approve, Work


@dataclasses.dataclass(frozen=True)
class DeviceRun:
    """Takes a model from its simulated training to its score on the study's backend, and resumes anywhere."""

    study: Study
    folder: Path
    approve: Approve | None
    insist: bool
    console: Console

    def finish(self, model: TrainedModel) -> Metrics:
        """Train `model` on the device's measurements, save it, and test it."""
        study, folder, saved = self.study, self.folder, Measurements(self.folder)
        backend, test, before = study.device_backend, study.test_cases(), copy.deepcopy(model)
        if (folder / DEVICE_FILE).exists():
            backend.load_state_dict(read_json(folder / DEVICE_FILE))
        saved.restore(backend)
        if resumed_after_measuring := (folder / "model.json").exists():
            # Its test may be paid for under these very weights.
            model = TrainedModel.load(folder, study.build)
            history = read_json(folder / DEVICE_FILE).get("history", [])
        else:
            self._authorize(model, Work(backend, partial(study.dry_run, measured=saved)))
            write_json(folder / DEVICE_FILE, backend.state_dict())  # it must outlive the first paid job
            self.console.print(f"Measuring each layer on {backend.options.name}, and training on that.")
            with backend.reporting(run_name(folder)):
                history = train_on_measurements(model, study.train_cases(), backend, saved)
            write_json(folder / DEVICE_FILE, backend.state_dict() | {"history": history})
            model.save(folder)
        usage = dataclasses.asdict(backend.usage)
        metrics: Metrics = {"usage": usage, "measured_history": history}
        if not len(test):
            return metrics
        authorize = partial(Work.authorize, approve=self.approve, console=self.console)
        tested = score_on(
            backend, folder, model, test, authorize=authorize if resumed_after_measuring else None
        )
        metrics["usage"] = {name: spent + tested.evaluation.usage[name] for name, spent in usage.items()}
        if backend.options.on_qpu:
            score_on(self._twin(), folder, model, test)
        score_on(Backend(), folder, model, test)
        if study.record.settings.device_training == "adapt":
            score_on(Backend(), folder, before, test, control=BEFORE_ADAPTING)
        return {**metrics, **tested.evaluation.test_scores}

    def _twin(self) -> Backend:
        backend = self.study.device_backend
        quoted = (
            Work(backend, self.study.dry_run).quote.device if backend.options.device == "least_busy" else None
        )
        return simulated_twin(backend, quoted)

    def _authorize(self, model: TrainedModel, work: Work) -> None:
        """Show the plan, the quote and the simulated score, and then ask."""

        def try_then_approve(backend: Backend, work: Work) -> None:
            if backend.options.on_qpu:
                self._try_on_the_simulated_device(copy.deepcopy(model))
            if self.approve:
                self.approve(backend, work)

        self.console.print(self._plan())
        work.authorize(try_then_approve, self.console)

    def _plan(self) -> str:
        study, settings = self.study, self.study.record.settings
        verb = "adapt the model to" if settings.device_training == "adapt" else "train it from scratch on"
        tested, held_out = len(study.test_cases()), len(study.record.split.test)
        share = f"{tested:,} of the {held_out:,}" if tested < held_out else f"all {tested:,}"
        return (
            f"Plan: measure each layer once on {settings.measured_cases:,} training cases, {verb} those "
            f"measurements, and test it on {share} held-out cases."
        )

    def _try_on_the_simulated_device(self, model: TrainedModel) -> None:
        """Carry the whole plan out on a simulation, and refuse it if the result is at chance."""
        twin, train, test = self._twin(), self.study.train_cases(), self.study.test_cases()
        train_on_measurements(model, train, twin)
        set_backend(model.network, twin)
        scores = model.score(test if len(test) else train)
        name = twin.options.name
        self.console.print(f"This plan on {name}: {score_text(scores)} on {scores['test_cases']:,} cases.")
        if not self.insist:
            refuse_chance(scores, name)
