"""Where a model's quantum layers run."""

import multiprocessing
import os
import secrets
import sys
import threading
import uuid
import warnings
import weakref
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from quanvo._auto_shots import BACKEND_HELP, AutoShotOptions, parse_options
from quanvo._notebook import html_table
from quanvo._transport import InProcess, ShowsRuns, Transport, Unpickled, transport_to
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.documenting import lists_options
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.contract.quotes import Quote
from quanvo_circuits.contract.replies import Progress
from quanvo_circuits.contract.result import Result, Usage
from quanvo_circuits.gates.readout import PERFECT, Readout, end_noise
from quanvo_circuits.gates.seeds import derive_seed
from quanvo_circuits.request import CircuitSpec, Request

_GIVE_SHOTS = "Give the backend a number of shots, such as 1000."
_counting = threading.Lock()
_unseeded: "weakref.WeakSet[_Run]" = weakref.WeakSet()


def _enter_forked_child() -> None:
    _counting.release()
    for run in list(_unseeded):
        run.seed_unless_given()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_counting.acquire, after_in_parent=_counting.release, after_in_child=_enter_forked_child
    )


@dataclass
class TotalUsage:
    """What a backend has run so far, in this process."""

    jobs: int = 0
    circuits: int = 0
    shots: int = 0
    qpu_seconds: float = 0.0

    def add_job(self, circuits: int, shots: int = 0, qpu_seconds: float = 0.0) -> None:
        with _counting:
            self.jobs += 1
            self.circuits += circuits
            self.shots += shots
            self.qpu_seconds += qpu_seconds


@dataclass(eq=False)
class _Run:
    """What a backend shares with those that `with_options` makes of it."""

    id: str
    asked_seed: int | None
    seed: int | None
    calls: int = 0
    usage: TotalUsage = field(default_factory=TotalUsage)
    process: int = field(default_factory=os.getpid)

    def seed_unless_given(self) -> None:
        """Draw a seed. Each pickled or forked copy does so again, or all would repeat the same noise."""
        if self.asked_seed is None:
            self.seed = secrets.randbits(63)
            _unseeded.add(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.seed_unless_given()


@lists_options({name: text for name, text in BACKEND_HELP.items() if name != "name"})
class Backend:
    """Says where and how circuits run: on a simulator or a QPU, in this process or through a service.

    Give it to a model with `set_backend`, or to `train` and `evaluate`.

    | when you | then |
    | --- | --- |
    | `deepcopy` a model, or use threads | All share the backend: one cap, one `usage`, and fresh noise. |
    | pickle it | It loses its URL and key, and then runs here with a warning, or refuses if it is a QPU. |
    | fork or unpickle it without a `seed` | Each copy has its own noise. |
    | use `DataLoader` workers | Each has its own noise in each epoch. The parent's `usage` omits theirs. |
    | use `DistributedDataParallel` | Ranks get different noise from one seed. Give them one `run_id`. |

    Args:
        name: `fast`, `aer`, `fast:DEVICE`, `aer:DEVICE`, `ibm:DEVICE` or `ibm:least_busy`.
        url: The service to run on, which a QPU needs. Without it the work runs in this process.
        api_key: The service's key. The default is QUANVO_API_KEY.
        run_id: Backends with the same id share one `max_qpu_seconds`. The default is a random one.
        **options: `shots`, `noise`, `seed`, `max_qpu_seconds` and the other backend options.

    Examples:
        >>> import quanvo
        >>> quanvo.Backend("aer", shots=1000, seed=1)
        Backend('aer', shots=1000, seed=1)
        >>> noisy = quanvo.Backend(shots="auto", noise={"channel": "depolarizing", "p": 0.01, "at": "gates"})
    """

    _jobs: list[dict[str, Any]] | None = None

    def __init__(
        self,
        name: str = "fast",
        *,
        url: str | None = None,
        api_key: str | None = None,
        run_id: str | None = None,
        **options: Any,
    ) -> None:
        self._options = parse_options({"name": name, **options})
        self._url, self._transport = url, transport_to(url, api_key)
        self._run = _Run(run_id or uuid.uuid4().hex, self._options.seed, self._options.seed)
        self._run.seed_unless_given()

    def __repr__(self) -> str:
        shown = self.options.model_dump(mode="json", exclude={"name"}, exclude_defaults=True)
        if self.options.shots == "auto":  # which is the default only on a QPU
            shown = {"shots": "auto"} | shown
        if self.options.target:  # these hold thousands of numbers
            shown["target"] = self.options.target
        for at, noise in enumerate(self.options.noise):
            if noise.channel == "model":
                shown["noise"][at] = noise
        shown |= {"url": self.url} if self.url else {}
        return f"Backend({', '.join([repr(self.options.name), *(f'{k}={v!r}' for k, v in shown.items())])})"

    def _repr_html_(self) -> str:
        options = {"name": self.options.name} | self.options.model_dump(mode="json", exclude_defaults=True)
        used = {f"used {unit}": f"{count:,.10g}" for unit, count in vars(self.usage).items()}
        return html_table(options | used, (options | used).values())

    @property
    def url(self) -> str | None:
        """The service's URL, or None if the work runs in this process."""
        return self._url

    @property
    def options(self) -> BackendOptions:
        """The options, with the seed that was given or drawn."""
        if self._options.seed != self._run.seed:
            self._options = self._options.replace(seed=self._run.seed)
        return self._options

    @property
    def asked_seed(self) -> int | None:
        """The seed that was given, or None if one was drawn."""
        return self._run.asked_seed

    @property
    def usage(self) -> TotalUsage:
        """The `jobs`, `circuits`, `shots` and `qpu_seconds` that this process has run here so far."""
        return self._run.usage

    def next_stream(self) -> int:
        """Number a forward job and its backward job, which keeps their noise apart from other jobs'."""
        with _counting:
            self._run.calls = call = self._run.calls + 1
        place = self._place()
        return derive_seed(*place, call) if any(place) else call

    def _place(self) -> tuple[int, int | str | None]:
        """Tell this process from others whose backend has the same seed."""
        rank, child = 0, None
        if os.getpid() != self._run.process and multiprocessing.parent_process():
            child = multiprocessing.current_process().name
        if torch := sys.modules.get("torch"):
            if torch.distributed.is_available() and torch.distributed.is_initialized():
                rank = torch.distributed.get_rank()
            if worker := torch.utils.data.get_worker_info():
                return rank, worker.seed  # new in each epoch, and repeatable through torch's seed
        return rank, child

    @property
    def direct_readout(self) -> Readout | None:
        """The noise at the end, if results and gradients are otherwise those of the noiseless formulas.

        A built-in layer then computes them itself. None if it has to send jobs.
        """
        options = self.options
        here = type(self._transport) is InProcess and options.is_plain_fast
        if not here or (options.shots, options.plan, options.weight_gradient) != (
            None,
            "shared",
            "parameter-shift",
        ):
            return None
        if not options.noise:
            return None if options.input_gradient == "spsa" else PERFECT
        return end_noise(options.noise) if options.input_gradient == "parameter-shift" else None

    def _request(self, circuit: CircuitSpec | dict[str, Any], patches: Array, **fields: Any) -> Request:
        if isinstance(self._options, AutoShotOptions):
            raise InvalidRequest("shots", "only a layer has shots of its own for 'auto' to use", _GIVE_SHOTS)
        job = {"circuit": circuit, "patches": patches, "backend": self.options, "run": self._run.id}
        return Request.parse(job | fields)

    def run(
        self,
        circuit: CircuitSpec | dict[str, Any],
        patches: Array,
        *,
        stream: int | None = None,
        **fields: Any,
    ) -> Result:
        """Run one job, without torch.

        Args:
            circuit: What `quanvo.custom_circuit` gives, or a dict as in the REST API.
            patches: The circuit's inputs, with shape (patches, patch length).
            stream: Jobs with the same seed and stream get the same noise. The default is a new one.
            **fields: A REST job's other fields, such as `gradients` and `cotangent`.

        Returns:
            `expectations` and `std_errors`, each of shape (patches, outputs), and any `gradients` by name.

        Examples:
            >>> import quanvo
            >>> quanvo.Backend().run({"kind": "hqd", "theta": [0.0]}, [[0.0]]).expectations
            array([[1.]])
        """
        stream = self.next_stream() if stream is None else stream
        outcome = self._transport.run(self._request(circuit, patches, stream=stream, **fields))
        self.usage.add_job(outcome.usage.circuits, outcome.usage.shots, outcome.usage.qpu_seconds)
        if self._jobs is not None and outcome.result.provenance:
            self._jobs.append(outcome.result.provenance | {"qpu_seconds": outcome.usage.qpu_seconds})
        return outcome.result

    def price(self, request: Request, dry_run: bool = False) -> Quote:
        """Work out a request's full quote, with its dollars and cheaper choices."""
        return self._transport.price(request, dry_run)

    def quote(self, circuit: CircuitSpec | dict[str, Any], patches: Array, **fields: Any) -> Usage:
        """Count the circuits, shots and QPU seconds that `run` would take, without running anything."""
        return self.price(self._request(circuit, patches, **fields)).usage

    def reporting(self, name: str) -> AbstractContextManager[None]:
        """Name this backend's run on the service's dashboard, which also shows how the `with` block ends.

        If the run was cancelled there, it takes jobs again. Without a service, this and `report` do nothing.

        Examples:
            >>> import quanvo
            >>> backend = quanvo.Backend()
            >>> with backend.reporting("my model"):
            ...     backend.report(step=1, steps=10, stage="warming up")
        """
        service = self._transport
        return service.reporting(self._run.id, name) if isinstance(service, ShowsRuns) else nullcontext()

    def report(self, *, step: int | None = None, steps: int | None = None, stage: str | None = None) -> None:
        """Show on the service's dashboard that `step` of `steps` are done, and in words what is going on."""
        if self._url and isinstance(self._transport, ShowsRuns):
            self._transport.report(
                self._run.id, Progress.parse({"step": step, "steps": steps, "stage": stage})
            )

    def with_options(self, **changes: Any) -> "Backend":
        """Make a backend with other options that shares this one's run: its cap, usage, seed and streams."""
        given = {name: getattr(self._options, name) for name in self._options.model_fields_set}
        if "shots" in changes:
            given.pop("most_shots", None)
        return self._twin(_options=parse_options(given | changes))

    def for_layer(self, shots: int | None, label: str) -> "Backend":
        """Make the backend that runs a layer's jobs, with the layer's own `shots` in place of "auto"."""
        if not isinstance(options := self._options, AutoShotOptions):
            return self
        if shots is None:
            raise InvalidRequest("shots", f"{label} does not know what shots it was trained for", _GIVE_SHOTS)
        return self.with_options(shots=min(shots, options.most_shots or shots))

    def recording(self, jobs: list[dict[str, Any]]) -> "Backend":
        """Make a twin in the same run that adds the provenance and charge of each device job to `jobs`."""
        return self._twin(_jobs=jobs)

    def for_new_run(self, options: BackendOptions) -> "Backend":
        """Make a backend for the same service that starts a run of its own, with its own cap and usage."""
        run = _Run(uuid.uuid4().hex, options.seed, options.seed)
        run.seed_unless_given()
        return self._twin(_options=options, _run=run)

    def diverted(self, transport: Transport) -> "Backend":
        """Make a twin whose jobs go to `transport`. This backend's streams and usage stay as they are."""
        return self._twin(_transport=transport, _run=replace(self._run, usage=replace(self.usage)))

    def _twin(self, **attributes: Any) -> "Backend":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), **attributes)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> "Backend":
        """Copies of a model share their backend, and with it the run's cap, usage and fresh noise."""
        return self

    def __copy__(self) -> "Backend":
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"_url": None, "_transport": Unpickled()} if self.url else {})

    def state_dict(self) -> dict[str, Any]:
        """Save what a resumed run needs to go on with the same noise and cap. It holds no URL or secret."""
        run = self._run
        return {"run": run.id, "seed": run.seed, "calls": run.calls, "usage": vars(run.usage).copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from where `state_dict` was called."""
        run, usage = self._run, TotalUsage(**state["usage"])
        run.id, run.seed, run.calls, run.usage = state["run"], state["seed"], state["calls"], usage


def warn_if_unused(backend: Backend, used: bool, reason: str) -> None:
    if not used and (backend.options.name != "fast" or backend.options.shots or backend.options.noise):
        warnings.warn(f"The model {reason}, so the backend, shots and noise have no effect.", stacklevel=3)


def as_backend(backend: Backend | str | None) -> Backend:
    """Accept a backend, its name, or None for exact `fast`."""
    if not isinstance(backend, Backend | str | None):
        raise TypeError(f"backend: expected a quanvo.Backend, its name or None, got {type(backend).__name__}")
    return backend if isinstance(backend, Backend) else Backend("fast" if backend is None else backend)
