// Polls the service, and carries out what the page's forms and buttons ask for.

import { byId, element, fillTable, showChip } from "./elements.js";
import { isPaid, jobRow, runName, runRow, showOverview } from "./rows.js";

const REFRESH_MS = 1000;
const PATIENCE_MS = 5000; // longer than the service takes to say that Redis is away
const AIMING_MS = 2000;
const main = document.querySelector("main");

let latestRefresh = 0; // a reply to any earlier one is out of date, or another user's
let aimingUntil = 0; // rows hold still while the pointer moves on their buttons

async function call(path, method = "GET") {
  const key = sessionStorage.getItem("key");
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const reply = await fetch(`v1/${path}`, { method, headers, signal: AbortSignal.timeout(PATIENCE_MS) });
  const answer = await reply.json();
  if (!reply.ok) throw Object.assign(new Error(answer.detail), { status: reply.status });
  return answer;
}

const inWords = (error) => (error.status ? error.message : "The service does not answer.");

// A section with a filter form, a table and two buttons for paging. `actions` are those of its rows' buttons.
class List {
  constructor(name, pageSize, row, actions, order = () => 0) {
    Object.assign(this, { name, pageSize, row, order, offset: 0, items: new Map() });
    const section = byId(name);
    this.form = section.querySelector("form");
    [this.newer, this.older] = section.querySelectorAll("nav button");
    this.form.oninput = () => this.turnTo(0);
    this.form.onsubmit = (event) => event.preventDefault();
    this.newer.onclick = () => this.turnTo(Math.max(0, this.offset - pageSize));
    this.older.onclick = () => this.turnTo(this.offset + pageSize);
    const body = section.querySelector("tbody");
    body.onpointermove = ({ target }) => (aimingUntil = target.closest("td:last-child") ? Date.now() + AIMING_MS : 0);
    body.onpointerleave = () => (aimingUntil = 0);
    body.onclick = async ({ target, detail: clicks }) => {
      if (!target.matches("button") || clicks > 1) return;
      await actions[target.name](this.items.get(target.closest("tr").dataset.key)).catch((error) => alert(inWords(error)));
      refresh();
    };
  }

  get filters() {
    return [...new FormData(this.form)].filter(([, value]) => value);
  }

  get showsEverything() {
    return !this.offset && !this.filters.length;
  }

  turnTo(offset) {
    this.offset = offset;
    refresh();
  }

  async fetch() {
    const query = new URLSearchParams([...this.filters, ["limit", this.pageSize + 1], ["offset", this.offset]]);
    return (await call(`${this.name}?${query}`))[this.name];
  }

  show(found) {
    this.items = new Map(found.slice(0, this.pageSize).sort(this.order).map((item) => [`${item.owner}:${item.id}`, item]));
    fillTable(this.name, [...this.items].map(([key, item]) => [key, ...this.row(item)]));
    this.newer.disabled = !this.offset;
    this.older.disabled = found.length <= this.pageSize;
  }
}

const runActions = {
  async open(run) {
    filterJobsBy(run);
    byId("jobs").scrollIntoView({ behavior: "smooth" });
  },
  async cancel(run) {
    const paid = isPaid(run) ? " QPU time that it has used stays paid for." : "";
    if (confirm(`Cancel ${runName(run)} of ${run.owner}, with all its jobs?${paid}`)) {
      await call(`runs/${run.id}/cancel?${new URLSearchParams({ owner: run.owner })}`, "POST");
    }
  },
};
const jobActions = {
  chip: async (job) => showChip(await call(`jobs/${job.id}/chip`)),
  async cancel(job) {
    if (!isPaid(job) || confirm(`Cancel job ${job.id} on ${job.backend}? QPU time that it has used stays paid for.`)) {
      await call(`jobs/${job.id}/cancel`, "POST");
    }
  },
};
// The service orders runs by their last change, by which two live ones would keep swapping places.
const liveThenNewest = (a, b) => (b.status === "running") - (a.status === "running") || new Date(b.created) - new Date(a.created);
const runs = new List("runs", 8, runRow, runActions, liveThenNewest);
const jobs = new List("jobs", 10, jobRow, jobActions);

function filterJobsBy(run) {
  jobs.form.reset();
  jobs.form.elements.run.value = run?.id ?? "";
  jobs.form.elements.owner.value = run?.owner ?? "";
  jobs.offset = 0;
  byId("opened").textContent = run ? `of ${runName(run)}` : "";
  byId("all-jobs").hidden = !run;
}

function warn(warnings) {
  const box = byId("warnings");
  if (box.textContent !== warnings.join("")) box.replaceChildren(...warnings.map((text) => element("div", {}, text)));
}

function askForKey() {
  sessionStorage.removeItem("key");
  latestRefresh++;
  filterJobsBy(null);
  runs.form.reset();
  runs.offset = 0;
  byId("chip").close();
  for (const data of document.querySelectorAll("tbody, #caller, #left, #load, #map")) data.replaceChildren();
  main.hidden = byId("sign-out").hidden = true;
  byId("sign-in").hidden = false;
}

async function refresh({ unasked = false } = {}) {
  const number = ++latestRefresh;
  const hasKey = sessionStorage.getItem("key") !== null;
  try {
    const overview = await call("overview"); // first, since only this call notices a paused Redis
    const [foundRuns, foundJobs] = await Promise.all([runs.fetch(), jobs.fetch()]);
    if (number !== latestRefresh || (unasked && Date.now() < aimingUntil)) return;
    warn(overview.warnings);
    showOverview(overview);
    runs.show(foundRuns);
    jobs.show(foundJobs);
    const isEmpty = !foundRuns.length && !foundJobs.length && runs.showsEverything && jobs.showsEverything;
    byId("first-job").hidden = !isEmpty;
    byId("runs").hidden = byId("jobs").hidden = isEmpty;
    byId("sign-in").hidden = true;
    byId("sign-out").hidden = !hasKey;
    main.hidden = false;
    main.classList.remove("stale");
  } catch (error) {
    if (number !== latestRefresh) return;
    if (error.status === 401) askForKey();
    main.classList.add("stale");
    warn(error.status === 401 && !hasKey ? [] : [inWords(error)]);
  }
}

byId("plain").hidden = byId("plain").control.disabled = isSecureContext;
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", byId("key").value.trim());
  event.target.reset();
  refresh();
};
byId("sign-out").onclick = () => {
  askForKey();
  warn([]);
};
byId("all-jobs").onclick = () => {
  filterJobsBy(null);
  refresh();
};

for (;;) {
  const waitsForKey = !byId("sign-in").hidden && sessionStorage.getItem("key") === null;
  if (!document.hidden && !waitsForKey) await refresh({ unasked: true });
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
}
