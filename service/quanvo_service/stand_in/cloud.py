"""What IBM's cloud holds and answers. Each route is a method that returns (status, body)."""

import math
import time
import uuid

import jwt

from quanvo_service.stand_in.chip import Chip
from quanvo_service.stand_in.jobs import Job

TOKEN = "stand-in-token-that-must-stay-secret"
FREE_INSTANCE = "crn:v1:bluemix:public:quantum-computing:us-east:a/x:free::"
PAID_INSTANCE = "crn:v1:bluemix:public:quantum-computing:us-east:a/x:paid::"

ROUTES = {
    "login": ("POST", "/identity/token"),
    "instances": ("POST", "/v3/resources/search"),
    "plan": ("GET", r"/cat/(\w+)"),
    "backends": ("GET", "/api/v1/backends"),
    "configuration": ("GET", r"/api/v1/backends/(\w+)/configuration"),
    "properties": ("GET", r"/api/v1/backends/(\w+)/properties"),
    "backend_status": ("GET", r"/api/v1/backends/(\w+)/status"),
    "quota": ("GET", "/api/v1/instances/usage"),
    "submit": ("POST", "/api/v1/jobs"),
    "find": ("GET", "/api/v1/jobs"),
    "status": ("GET", r"/api/v1/jobs/(\w+)"),
    "results": ("GET", r"/api/v1/jobs/(\w+)/results"),
    "cancel": ("POST", r"/api/v1/jobs/(\w+)/cancel"),
    "usage": ("GET", r"/api/v1/jobs/(\w+)/metrics"),
    "open_session": ("POST", "/api/v1/sessions"),
    "session": ("GET", r"/api/v1/sessions/(\w+)"),
    "close_session": ("PATCH", r"/api/v1/sessions/(\w+)"),
}


def error(status, message):
    return status, {"errors": [{"code": status, "message": message}]}


class Cloud:
    def __init__(self, devices):
        self.chips = {name: Chip(name) for name in devices}
        self.access_token = jwt.encode({"iat": int(time.time()), "exp": int(time.time()) + 10**6}, "k" * 32)
        self.reset()

    def reset(self):
        """Forget all jobs, and put the settings below back."""
        self.jobs = {}
        self.sessions = {}
        self.plans = {PAID_INSTANCE: "paygo", FREE_INSTANCE: "free"}
        self.queue_lengths = dict.fromkeys(self.chips, 3)
        self.queue_seconds = 0.0  # math.inf holds jobs until `release`
        self.listing_lag = 0.0  # seconds before a search by tag shows a new job
        self.usage_lag = 0.0  # seconds for which a finished job's usage is pending
        self.slowness = 1.0  # QPU time over the documented formula's
        self.failures = []  # a reason for each of the next jobs, or None to let it succeed
        self.max_executions = 10_000_000
        self.submissions_per_minute = math.inf
        self._accepted_at = {}

    def release(self):
        self.queue_seconds = 0.0
        for job in list(self.jobs.values()):
            job.starts = min(job.starts, time.monotonic())

    @property
    def charged_seconds(self):
        return sum(job.charged_seconds for job in list(self.jobs.values()))

    def login(self, call):
        if call.form().get("apikey") != [TOKEN]:
            return error(400, "Provided API key could not be found")
        return 200, {"access_token": self.access_token}

    def instances(self, call):
        shared = {"tags": [], "doc": {"extensions": {"allocated": True}}}
        plans = self.plans.items()
        return 200, {
            "items": [{"crn": c, "name": p, "service_plan_unique_id": p, **shared} for c, p in plans]
        }

    def plan(self, call, name):
        return 200, {"overview_ui": {"en": {"display_name": name}}, "metadata": {"pricing": {"type": name}}}

    def backends(self, call):
        devices = [
            {
                "name": name,
                "status": {"name": "online"},
                "qubits": chip.configuration["n_qubits"],
                "queue_length": self.queue_lengths[name],
            }
            for name, chip in self.chips.items()
        ]
        return 200, {"devices": devices}

    def configuration(self, call, name):
        return 200, self.chips[name].configuration

    def properties(self, call, name):
        return 200, self.chips[name].properties

    def backend_status(self, call, name):
        return 200, {"state": True, "status": "active", "length_queue": self.queue_lengths[name]}

    def quota(self, call):
        return 200, {"usage_consumed_seconds": 0, "usage_limit_seconds": 600, "usage_limit_reached": False}

    def submit(self, call):
        now, payload = time.monotonic(), call.json()
        if sum(now - at < 60 for at in self._accepted_at.values()) >= self.submissions_per_minute:
            return error(429, "Too many requests")
        if "session_id" in payload and not self.sessions[payload["session_id"]]["accepting_jobs"]:
            return error(400, "The session is closed")
        chip, starts = self.chips[payload["backend"]], now + self.queue_seconds
        job = Job(payload, chip, len(self.jobs), starts, self.slowness)
        if refusal := job.refusal(self.max_executions):
            return error(400, refusal)
        job.instance = call.headers["Service-CRN"]
        job.failure = self.failures.pop(0) if self.failures else None
        self._accepted_at[job.id] = now
        self.jobs[job.id] = job
        return 200, {"id": job.id, "backend": chip.name}

    def find(self, call):
        tags, listed_before = set(call.query.get("tags", [])), time.monotonic() - self.listing_lag
        found = [
            job.summary()
            for job in list(self.jobs.values())
            if tags <= set(job.tags) and self._accepted_at[job.id] <= listed_before
        ]
        return 200, {"jobs": found, "count": len(found)}

    def status(self, call, job_id):
        return 200, self.jobs[job_id].summary()

    def results(self, call, job_id):
        job = self.jobs[job_id]
        return (200, job.results) if job.status == "Completed" else (204, None)

    def cancel(self, call, job_id):
        if self.jobs[job_id].status != "Queued":
            return error(409, "The job has ended")
        self.jobs[job_id].cancelled = True
        return 204, None

    def usage(self, call, job_id):
        job = self.jobs[job_id]
        if not job.cancelled and time.monotonic() < job.starts + self.usage_lag:
            return 200, {"usage": {"status": "pending"}}
        return 200, {"usage": {"status": "complete", "qpu_charge_time_seconds": job.charged_seconds}}

    def open_session(self, call):
        asked, session_id = call.json(), uuid.uuid4().hex
        self.sessions[session_id] = asked | {"backend_name": asked["backend"], "accepting_jobs": True}
        return 200, {"id": session_id}

    def session(self, call, session_id):
        """A dedicated session is billed for its wall time: here one second more than its jobs take."""
        session = self.sessions[session_id]
        jobs = [job for job in list(self.jobs.values()) if job.payload.get("session_id") == session_id]
        over = not session["accepting_jobs"] and all(job.status != "Queued" for job in jobs)
        seconds = sum(job.charged_seconds for job in jobs)
        elapsed = seconds + (session["mode"] == "dedicated" and seconds > 0)
        return 200, session | {
            "id": session_id,
            "state": "closed" if over else "open",
            "elapsed_time": elapsed,
        }

    def close_session(self, call, session_id):
        self.sessions[session_id]["accepting_jobs"] = False
        return 204, None
