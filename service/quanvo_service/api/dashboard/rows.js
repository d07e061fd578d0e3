// How runs, jobs and the overview read on the page. A button only names its action; dashboard.js carries it out.

import { byId, element, fillTable } from "./elements.js";

const count = (value, noun) => `${value.toLocaleString("en")}${noun ? ` ${noun}${value === 1 ? "" : "s"}` : ""}`;
const seconds = (value) => `${value.toLocaleString("en", { maximumFractionDigits: 1 })} s`;
const small = (...parts) => element("small", {}, parts.filter(Boolean).join(" · "));
const button = (label, name, className = "") => element("button", { name, className }, label);
const leftOf = (key) => Math.max(0, key.qpu_seconds - key.qpu_spent - key.qpu_reserved);

export const runName = (run) => run.name || `Run ${run.id.slice(0, 12)}`;
export const isPaid = (item) => item.backend?.startsWith("ibm:") ?? false;

function when(text) {
  const time = new Date(text);
  return [time.toLocaleTimeString([], { timeStyle: "short" }), small(time.toLocaleDateString([], { dateStyle: "medium" }))];
}

function progress(status, done, total) {
  const word = element("span", { className: status }, status);
  return total > 1 ? [word, element("progress", { max: total, value: done }), `${count(done)} of ${count(total)}`] : [word];
}

export function runRow(run) {
  const status = run.status === "cancelled" && run.active_jobs ? "cancelling" : run.status;
  const mayGoOn = ["running", "cancelling"].includes(status) || (status === "idle" && isPaid(run));
  const jobs = [count(run.jobs, "job"), run.failed_jobs && `${count(run.failed_jobs)} failed`];
  return [
    [button(runName(run), "open", "link"), small(run.owner, run.backend)],
    [...progress(status, run.step ?? 0, run.steps), small(run.stage, ...jobs)],
    run.max_qpu_seconds === null
      ? count(run.circuits, "circuit")
      : [`${seconds(run.qpu_spent)} of ${seconds(run.max_qpu_seconds)}`, small(run.qpu_reserved > 0.05 && `${seconds(run.qpu_reserved)} reserved`)],
    when(run.created),
    mayGoOn ? button("Cancel", "cancel") : "",
  ];
}

export function jobRow(job) {
  const live = job.ended === null;
  const queue = job.queue_position !== null && `${count(job.queue_position, "job")} in this device's queue`;
  const note = job.status === "failed" ? element("small", { className: "failed" }, job.error.detail) : small(job.detail, queue);
  return [
    [element("code", {}, job.id), small(job.owner, job.backend, `${count(job.patches)} × ${job.kind}`)],
    [...progress(live && job.cancel_requested ? "cancelling" : job.status, job.parts_done, job.parts), note],
    isPaid(job) ? `${live ? "about " : ""}${seconds(job.usage.qpu_seconds)}` : count(job.usage.circuits, "circuit"),
    when(job.created),
    [
      isPaid(job) && job.provenance?.regions ? button("Chip", "chip") : "",
      live && !job.cancel_requested ? button("Cancel", "cancel") : "",
    ],
  ];
}

export function showOverview(overview) {
  const own = overview.budgets.find((key) => key.name === overview.caller);
  byId("caller").textContent = overview.caller;
  byId("left").textContent = own?.qpu_seconds ? `${seconds(leftOf(own))} left` : "";
  fillTable("budgets", overview.budgets.map((key) => [
    key.name,
    key.revoked ? `${key.name} (revoked)` : key.name,
    element("strong", {}, seconds(leftOf(key))),
    ...[key.qpu_spent, key.qpu_reserved].map(seconds),
  ]));
  fillTable("refusals", overview.refusals.map(({ owner, detail, time }) => [
    owner + detail,
    [detail, small(owner, new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }))],
  ]));
  fillTable("totals", Object.entries(overview.queues).map(([name, queue]) => [
    name, name, ...[queue.active, queue.done, queue.failed, queue.cancelled].map((value) => count(value)),
  ]));
  const memory = overview.redis_bytes === null ? "in memory" : `Redis ${(overview.redis_bytes / 2 ** 20).toFixed(1)} MiB`;
  byId("load").textContent = `Parts running: ${overview.parts_running} · calls waiting: ${overview.waiting_calls} · ${memory}`;
  fillTable("workers", overview.workers.map(({ name, queue, slots }) => [queue + name, name, queue, slots]));

  const header = own ? ' -H "Authorization: Bearer $QUANVO_API_KEY"' : "";
  const job = { circuit: { kind: "hqd", theta: [0.1, -1.4] }, patches: [[0.2, 0.7]] };
  const commands = {
    "train-command": `${own ? "export QUANVO_API_KEY=YOUR_KEY\n" : ""}quanvo train ItalyPowerDemand --backend aer --url ${location.origin} --out runs/first`,
    "curl-command": `curl -s '${location.origin}/v1/jobs?wait=60'${header} -H 'Content-Type: application/json' -d '${JSON.stringify(job)}'`,
  };
  for (const [id, text] of Object.entries(commands)) if (byId(id).textContent !== text) byId(id).textContent = text;
}
