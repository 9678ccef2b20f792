// Shows the view that the URL names, and keeps it up to date.
import { current } from "./address.js";
import { ApiError, connect } from "./api.js";
import { fill, h } from "./dom.js";
import { plural, sentence } from "./format.js";
import { message } from "./parts.js";
import { isTokenMissing, tokenForm } from "./token.js";
import { explore } from "./views/explore.js";
import { health, problems } from "./views/health.js";
import { overview } from "./views/overview.js";

const VIEWS = { overview, explore, health };
const TROUBLES = {
  0: "The agent can't be reached",
  403: "The agent refuses this address",
  404: "No such key",
  503: "The database can't be read",
};
const RETRY_SECONDS = 5;
// A fresh read seals open windows early, which makes more rows. So the page asks for one only when the
// user acts, then a few times ever more rarely, and only while few rows are at stake.
const FRESH_AFTER_SECONDS = [0, 4, 14, 34];
const MOST_FRESH_ROWS = 5000;

const main = document.querySelector("main");
const alertBar = document.getElementById("alert");
let shown = null;
let running = new AbortController();
let timer;
let freshDue = [];
let lastInput = -Infinity;

function navigate() {
  const name = Object.hasOwn(VIEWS, current().view) ? current().view : "overview";
  for (const tab of document.querySelectorAll("[data-view]")) tab.ariaCurrent = tab.dataset.view === name ? "page" : null;
  document.title = [current().options.get("key"), name[0].toUpperCase() + name.slice(1), "spystats"].filter(Boolean).join(" · ");
  if (isTokenMissing()) return askForToken();
  if (shown?.name !== name) {
    shown = { name, ...VIEWS[name]() };
    fill(shown.result, h("p.message", "Loading…"));
    fill(main, shown.element);
    scrollTo(0, 0);
  }
  shown.drawn = false;
  main.ariaBusy = "true";
  attend();
  refresh();
}

function attend() {
  freshDue = FRESH_AFTER_SECONDS.map((seconds) => performance.now() + seconds * 1000);
}

/** The user is back, perhaps from sending an event. A click that brought them back ends first. */
function welcomeBack() {
  if (!shown || main.ariaBusy === "true") return;
  attend();
  clearTimeout(timer);
  timer = setTimeout(update, 200);
}

async function refresh() {
  clearTimeout(timer);
  running.abort();
  const { signal } = (running = new AbortController());
  const started = performance.now();
  const wantsFresh = freshDue[0] <= started;
  freshDue = freshDue.filter((due) => due > started);
  let pause = RETRY_SECONDS;
  try {
    const api = connect(signal);
    const status = await api.status();
    showStatus(status);
    const mayBeFresh = status.window.series <= MOST_FRESH_ROWS && status.sinks.every(keepsUp);
    const context = { api, status, options: current().options, mayBeFresh, fresh: mayBeFresh && wantsFresh, isUpdate: shown.drawn };
    pause = await shown.draw(context);
    shown.drawn = true;
    fill(alertBar);
  } catch (error) {
    if (signal.aborted) return;
    if (error.status === 401) return askForToken();
    showError(error);
  }
  if (signal.aborted) return;
  main.ariaBusy = "false";
  // A slow view is asked for less often, so that an open tab never keeps the database busy.
  timer = setTimeout(update, Math.max(pause * 1000, 10 * Math.min(performance.now() - started, 30_000)));
}

const keepsUp = (sink) => sink.state !== "failing" && sink.backlog_rows <= MOST_FRESH_ROWS;

/** Refreshes, unless nobody is looking or it would pull something from under the user's hand. */
function update() {
  if (document.hidden) return;
  if (performance.now() - lastInput < 1500 || main.matches(":active") || getSelection().toString()) timer = setTimeout(update, 500);
  else refresh();
}

function showStatus(status) {
  const found = problems(status);
  const dot = document.getElementById("health-dot");
  dot.className = `dot ${found[0]?.[0] ?? "good"}`;
  dot.ariaLabel = found.length ? plural(found.length, "problem") : "all is well";
  document.getElementById("server").textContent = status.server;
}

function showError(error) {
  if (!(error instanceof ApiError)) console.error(error);
  if (error.status === 0) Object.assign(document.getElementById("health-dot"), { className: "dot bad", ariaLabel: "no answer" });
  const title = TROUBLES[error.status] ?? "This can't be shown";
  const text = sentence(error.message);
  if (shown.drawn) return fill(alertBar, `${title}, so these figures may be old. ${text}`);
  const comfort = error.status === 503 && h("p", "The agent keeps new events on disk until it is back.");
  fill(alertBar);
  fill(shown.result, h("div.card", { role: "alert" }, message(title, text, comfort)));
}

function askForToken() {
  shown = null;
  clearTimeout(timer);
  fill(alertBar);
  fill(main, tokenForm(navigate));
  main.ariaBusy = "false";
  main.querySelector("[type=password]").focus();
}

addEventListener("hashchange", navigate);
addEventListener("focus", welcomeBack);
document.addEventListener("visibilitychange", welcomeBack);
for (const type of ["pointermove", "keydown"]) {
  main.addEventListener(type, ({ target }) => target.closest("chart-frame") && (lastInput = performance.now()));
}
navigate();
