// Fills the page from overview.json, every two seconds while it is visible.

import { Chart } from "./chart.js";
import { amount, counted, duration, element } from "./format.js";

const REFRESH_MS = 2000, TIMEOUT_MS = 10000;

const byId = (id) => document.getElementById(id);
const total = (workers, pick) => workers.reduce((sum, worker) => sum + pick(worker), 0);
const badge = (text, tone) => element("span", `badge ${tone}`, text);
const name = (text) => element("span", "name", text ?? "–");
const faint = (text) => element("span", "faint", text);

const percentiles = (what) => [
  { key: `${what}_p50_ms`, label: "median", tone: "calm" },
  { key: `${what}_p99_ms`, label: "p99", tone: "warn" },
];

const charts = [
  new Chart(byId("throughput"), amount, [
    { key: "ok", label: "ok", tone: "good" },
    { key: "failed", label: "failed", tone: "warn" },
    { key: "error", label: "error", tone: "bad" },
  ]),
  new Chart(byId("backlog"), amount, [{ key: "backlog", label: "waiting", tone: "calm" }]),
  new Chart(byId("queue"), duration, percentiles("queue")),
  new Chart(byId("run"), duration, percentiles("run")),
];

function tile(title, figure, note, tone = "") {
  return element("div", `tile ${tone}`, element("small", "", title), element("strong", "", figure), element("small", "", note));
}

function showTiles({ workers, backlog, last_minute: minute }) {
  const share = (what) => ["used", "limit"].map((part) => amount(total(workers, (worker) => worker[what][part])));
  const rate = minute.ok + minute.failed + minute.error;
  const [slotsUsed, slots] = share("slots"), [sessions, room] = share("sessions");
  const okShare = rate ? `${Math.floor((1000 * minute.ok) / rate) / 10}% ok, last minute` : "none in the last minute";
  byId("tiles").replaceChildren(
    tile("Jobs a second", amount(rate), okShare, minute.error ? "bad" : ""),
    tile("Waiting", amount(backlog.kafka + backlog.redis), `${amount(backlog.kafka)} in Kafka, ${amount(backlog.redis)} in Redis`),
    tile("Longest wait now", backlog.age_ms ? duration(backlog.age_ms) : "–", `median wait ${duration(minute.queue_p50_ms)}`),
    tile("Median run time", duration(minute.run_p50_ms), `p99 ${duration(minute.run_p99_ms)}`),
    tile("Slots in use", slotsUsed, `of ${slots}`),
    tile("Sessions", sessions, `of ${room}`),
  );
}

// Unchanged cells are left alone, so that text in them stays selected.
function showTable(id, rows, note = "") {
  const section = byId(id), old = section.querySelector("tbody"), body = element("tbody", "");
  for (const cells of rows) {
    const row = body.insertRow();
    for (const content of cells) {
      const cell = row.insertCell();
      cell.append(...[content ?? "–"].flat());
      cell.title = cell.textContent;
    }
  }
  if (old.rows.length !== body.rows.length) old.replaceWith(body);
  else {
    const cells = [...body.querySelectorAll("td")];
    old.querySelectorAll("td").forEach((cell, i) => cell.isEqualNode(cells[i]) || cell.replaceWith(cells[i]));
  }
  section.querySelector("small").textContent = note;
  section.querySelector(".scroll").hidden = rows.length === 0;
  section.querySelector(".empty").hidden = rows.length > 0;
}

function meter({ used, limit }) {
  const filled = element("span", used >= limit ? "warn" : "calm");
  filled.style.width = `${Math.min(100, (100 * used) / (limit || 1))}%`;
  return [element("span", "meter", filled), `${used} / ${limit}`];
}

function workerState({ runtime, draining }) {
  if (!runtime.healthy) return [badge("unhealthy", "bad"), ` ${runtime.reason}`];
  return draining ? badge("draining", "warn") : badge("healthy", "good");
}

function showWorkers({ workers }) {
  const sorted = workers.toSorted((a, b) => a.id.localeCompare(b.id, "en", { numeric: true }));
  showTable("workers", sorted.map((worker) => [
    name(worker.id),
    workerState(worker),
    meter(worker.slots),
    meter(worker.sessions),
    worker.runtime.name,
    worker.version,
    faint(worker.languages.map((language) => language.name).join(", ")),
  ]));
}

function showSessions({ sessions, workers, now_ms: now }) {
  const all = total(workers, (worker) => worker.sessions.used);
  const rows = sessions.map((session) => [
    name(session.session),
    session.tenant,
    badge(session.state, session.state === "busy" ? "calm" : ""),
    session.worker,
    duration(now - Date.parse(session.created_at)),
    duration(session.usage?.cpu_user_ms + session.usage?.cpu_system_ms),
  ]);
  showTable("sessions", rows, all > rows.length ? `${rows.length} of ${amount(all)}` : "");
}

function cause({ code, exit_code: exitCode, language, op }) {
  const what = ["none", "unknown"].includes(language) ? op : language;
  return code ?? (exitCode ? `${what}, exit ${exitCode}` : what);
}

function showFailures({ failures, now_ms: now }) {
  showTable("failures", failures.map((failure) => [
    faint(duration(1000 * Math.ceil((now - failure.at_ms + 1) / 1000))),
    badge(failure.status, failure.status === "error" ? "bad" : "warn"),
    name([failure.id, failure.session].filter(Boolean).join(" in ") || null),
    cause(failure),
    failure.tenant,
    failure.worker,
  ]));
}

function showHealth(text, tone, warning) {
  byId("health").className = `badge ${tone}`;
  byId("health").textContent = text;
  byId("warning").textContent = warning ?? "";
  byId("warning").hidden = !warning;
}

function show(cluster) {
  const { workers, warning } = cluster;
  const healthy = workers.filter((worker) => worker.runtime.healthy).length;
  if (healthy === 0) showHealth("no healthy worker", "bad", warning);
  else if (warning || healthy < workers.length) showHealth("degraded", "warn", warning);
  else showHealth("healthy", "good");
  document.title = `${cluster.namespace} · sandq`;
  byId("about").textContent = [
    `namespace ${cluster.namespace}`,
    counted(cluster.dispatchers, "dispatcher"),
    counted(workers.length, "worker"),
  ].join(" · ");
  for (const part of [showTiles, showWorkers, showSessions, showFailures]) part(cluster);
  for (const chart of charts) chart.show(cluster.history);
}

async function fetchOverview() {
  try {
    return await (await fetch("overview.json", { signal: AbortSignal.timeout(TIMEOUT_MS) })).json();
  } catch {
    return { warning: "The dispatcher does not answer." };
  }
}

async function refresh() {
  const cluster = await fetchOverview();
  setTimeout(refreshIfVisible, REFRESH_MS);
  document.querySelector("main").classList.toggle("stale", !cluster.workers);
  if (cluster.workers) show(cluster);
  else showHealth("out of reach", "bad", cluster.warning);
}

function refreshIfVisible() {
  if (document.hidden) document.addEventListener("visibilitychange", refreshIfVisible, { once: true });
  else refresh();
}

refresh();
