// Everything from the service enters the page through append() or textContent, so it stays text.

const REFRESH_MS = 1000;
const byId = (id) => document.getElementById(id);
const count = (value) => value.toLocaleString("en");
const seconds = (value) => `${value.toLocaleString("en", { maximumFractionDigits: 1 })} s`;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS(byId("map").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// Changes only the cells that differ, so that a refresh takes away no focus, selection or click.
function fillTable(id, rows) {
  const body = byId(id);
  const old = new Map([...body.rows].map((row) => [row.dataset.key, row]));
  const keys = new Set(rows.map(([key]) => key));
  old.forEach((row, key) => keys.has(key) || row.remove());
  rows.forEach(([key, ...contents], position) => {
    const cells = contents.map((content) => element("td", {}, ...[content].flat()));
    const row = old.get(key) ?? element("tr", {}, ...cells);
    row.dataset.key = key;
    cells.forEach((cell, at) => cell.isEqualNode(row.cells[at]) || row.cells[at].replaceWith(cell));
    if (body.rows[position] !== row) body.insertBefore(row, body.rows[position] ?? null);
  });
}

async function call(path, method = "GET") {
  const key = sessionStorage.getItem("key");
  const reply = await fetch(`v1/${path}`, { method, headers: key ? { Authorization: `Bearer ${key}` } : {} });
  const answer = await reply.json();
  if (!reply.ok) throw Object.assign(new Error(answer.detail), { status: reply.status });
  return answer;
}

function report(error) {
  byId("problem").hidden = !error;
  byId("problem").textContent = error?.status ? error.message : "The service does not answer. Trying again.";
}

function action(label, work) {
  return element("button", { onclick: () => work().catch((error) => alert(error.message)) }, label);
}

function showOverview(overview) {
  byId("caller").textContent = overview.caller;
  fillTable("queues", Object.entries(overview.queues).map(([name, queue]) => [
    name, name, ...[queue.active, queue.done, queue.failed, queue.cancelled].map(count),
  ]));
  const memory = overview.redis_bytes === null ? "in memory" : `Redis ${(overview.redis_bytes / 2 ** 20).toFixed(1)} MiB`;
  byId("load").textContent = `Parts running: ${overview.parts_running} · calls waiting: ${overview.waiting_calls} · ${memory}`;
  fillTable("workers", overview.workers.map(({ name, queue, slots }) => [queue + name, name, queue, slots]));
  fillTable("budgets", overview.budgets.map((key) => [
    key.name,
    key.revoked ? `${key.name} (revoked)` : key.name,
    ...[key.qpu_spent, key.qpu_reserved, key.qpu_seconds].map(seconds),
    element("meter", { value: (key.qpu_spent + key.qpu_reserved) / (key.qpu_seconds || 1), high: 0.8, optimum: 0 }),
  ]));
}

function jobRow(job) {
  const onHardware = job.backend.startsWith("ibm:");
  const active = job.ended === null;
  const place = job.queue_position === null ? "" : `Position ${job.queue_position} in IBM's queue.`;
  const note = job.status === "failed" ? job.error.detail : `${place} ${job.detail ?? ""}`;
  const buttons = [];
  if (onHardware && job.provenance) buttons.push(action("Chip", () => showChip(job.id)));
  if (active && !job.cancel_requested) buttons.push(action("Cancel", () => call(`jobs/${job.id}/cancel`, "POST").then(refresh)));
  return [
    job.id,
    element("code", {}, job.id),
    job.owner,
    job.backend,
    `${count(job.patches)} ${job.kind}`,
    element("span", { className: job.status }, active && job.cancel_requested ? "cancelling" : job.status),
    [element("progress", { max: job.parts, value: job.parts_done }), ` ${job.parts_done}/${job.parts}`],
    new Date(job.created).toLocaleString([], { dateStyle: "short", timeStyle: "medium" }),
    onHardware ? `${active ? "≈ " : ""}${seconds(job.usage.qpu_seconds)}` : "",
    element("span", { className: `note ${job.status === "failed" ? "failed" : ""}` }, note),
    buttons,
  ];
}

async function showChip(jobId) {
  const { device, coordinates, edges, regions } = await call(`jobs/${jobId}/chip`);
  const regionOf = new Map(regions.flatMap((qubits, region) => qubits.map((qubit) => [qubit, region])));
  const coloured = (made, region) => {
    if (region !== undefined) {
      made.classList.add("used");
      made.style.setProperty("--hue", region * 137.5); // the golden angle keeps neighbours' colours apart
    }
    return made;
  };
  const couplers = edges.map(([a, b]) => {
    const [[x1, y1], [x2, y2]] = [coordinates[a], coordinates[b]];
    return coloured(shape("line", { x1, y1, x2, y2 }), regionOf.get(a) === regionOf.get(b) ? regionOf.get(a) : undefined);
  });
  const qubits = coordinates.map(([x, y], qubit) => coloured(
    shape("g", { transform: `translate(${x} ${y})` }, shape("circle", { r: 0.36 }), shape("text", {}, qubit)),
    regionOf.get(qubit),
  ));
  byId("chip-title").textContent = `${device}, job ${jobId} · regions: ${regions.length} · qubits: ${regionOf.size} of ${coordinates.length}`;
  byId("chip").hidden = false;
  byId("map").replaceChildren(...couplers, ...qubits);
  const { x, y, width, height } = byId("map").getBBox();
  byId("map").setAttribute("viewBox", `${x - 0.2} ${y - 0.2} ${width + 0.4} ${height + 0.4}`);
  byId("chip").scrollIntoView({ block: "nearest" });
}

async function refresh() {
  let failure;
  try {
    const overview = await call("overview");
    // A job that waits for hours stays in view, however many came after it.
    const lists = await Promise.all(["status=running", "status=queued", "limit=40"].map((query) => call(`jobs?${query}`)));
    showOverview(overview);
    fillTable("jobs", [...new Map(lists.flatMap((list) => list.jobs).map((job) => [job.id, job])).values()].map(jobRow));
    document.querySelector("main").hidden = false;
  } catch (error) {
    failure = error;
  }
  const needsKey = failure?.status === 401;
  const hasKey = sessionStorage.getItem("key") !== null;
  if (needsKey) {
    document.querySelector("main").hidden = byId("chip").hidden = true;
    byId("caller").textContent = "";
  }
  byId("sign-in").hidden = !needsKey;
  byId("sign-out").hidden = needsKey || !hasKey;
  report(needsKey && !hasKey ? null : failure);
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", byId("key").value.trim());
  event.target.reset();
  refresh();
};
byId("sign-out").onclick = () => {
  sessionStorage.removeItem("key");
  refresh();
};
byId("close-chip").onclick = () => (byId("chip").hidden = true);

for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
}
