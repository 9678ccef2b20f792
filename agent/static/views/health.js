// Health: what became of every event, and how each collector and sink is doing.
import { fill, h } from "../dom.js";
import { ago, number, plural, quantity, span } from "../format.js";
import { card, figure, table } from "../parts.js";

const TONES = { ok: "good", failing: "bad", removed: "warn" };

/** What is wrong now, worst first, as pairs of a tone and a text. */
export function problems({ spool, sinks, collectors, window }) {
  const failing = (parts) => parts.filter((part) => part.state === "failing");
  return [
    spool.error && ["bad", `The spool takes no events: ${spool.error}`],
    ...failing(sinks).map((sink) => ["bad", `The sink “${sink.name}” can't store rows, so they wait in the spool.`]),
    ...failing(collectors).map((collector) => ["warn", `The collector “${collector.name}” is failing.`]),
    ...sinks
      .filter((sink) => sink.set_aside_rows)
      .map((sink) => ["warn", `The sink “${sink.name}” refused ${plural(sink.set_aside_rows, "row")}; see spystats refused.`]),
    ...sinks
      .filter((sink) => sink.state === "removed")
      .map((sink) => ["warn", `The removed sink “${sink.name}” still has a backlog; see spystats spool.`]),
    ...spool.damaged_files.map((file) => ["warn", `A damaged spool was set aside as ${file}.`]),
    window.exploding_key && ["warn", `The key ${window.exploding_key} had so many series that a window was sealed early.`],
  ].filter(Boolean);
}

export function health() {
  const element = h("div.stack");
  const draw = async ({ status }) => {
    const found = problems(status);
    const verdict = h(`span.badge.${found[0]?.[0] ?? "good"}`, found.length ? plural(found.length, "problem") : "All is well");
    fill(
      element,
      h("div.row.apart", h("div.row", h("h1", "Health"), verdict), h("span.muted", `spystats ${status.version} · up ${span(status.uptime)}`)),
      found.length > 0 && h("div.card.padded.stack.tight", found.map(([tone, text]) => h(`p.note.${tone}`, text))),
      totals(status),
      collectors([status.http, ...status.collectors]),
      sinks(status.sinks),
      h("div.halves", drops(status), limits(status)),
    );
    return 3;
  };
  return { element, result: element, draw };
}

function totals({ events }) {
  const tile = (name, count, note, tone) => h("div.card.padded", figure(name, number(count), note, count ? tone : ""));
  return h(
    "section.tiles",
    { "aria-label": "Events" },
    tile("Received", events.received, "events since the start"),
    tile("Stored", events.stored, "by every sink"),
    tile("Pending", events.pending, "in a window or the spool"),
    tile("Rejected", events.rejected, "not understood", "warn"),
    tile("Dropped", events.dropped, "given up at a limit", "bad"),
  );
}

const named = ({ name, type }) => [h("span.name", name), type && type !== name && h("span.muted", ` ${type}`)];
const state = (part) => h(`span.badge.${TONES[part.state] ?? ""}`, part.state);
const notes = (...lines) => lines.some(Boolean) && h("div.stack.tight.small", lines);

function collectors(sources) {
  const columns = [
    ["Name", "", named],
    ["State", "", state],
    ["Last run", "number.wide-only", (source) => ago(source.last_run)],
    ["Took", "number.wide-only", (source) => quantity(source.last_duration, "s")],
    ["Failures", "number.wide-only", (source) => number(source.failures)],
    ["Rejected", "number.wide-only", (source) => number(source.rejected)],
    ["Events", "number", (source) => number(source.accepted)],
  ];
  const detail = (source) =>
    notes(
      source.error && h("p.note.bad", source.error),
      source.traceback && h("details", h("summary", { "data-id": `traceback ${source.name}` }, "Traceback"), h("pre", source.traceback)),
      source.last_rejection && h("p.note.warn", `Last rejected: ${source.last_rejection}`),
      source.blocked_seconds > 0 && h("p.note.warn", `It has blocked the agent for ${quantity(source.blocked_seconds, "s")}.`),
    );
  return card("Collectors", null, even(table(columns, sources, detail)));
}

function sinks(all) {
  const columns = [
    ["Name", "", named],
    ["State", "", state],
    ["Last write", "number.wide-only", (sink) => ago(sink.last_delivery)],
    ["Rows stored", "number.wide-only", (sink) => number(sink.stored_rows)],
    ["Failures", "number.wide-only", (sink) => number(sink.failures)],
    ["Set aside", "number.wide-only", (sink) => number(sink.set_aside_rows)],
    ["Backlog", "number", (sink) => plural(sink.backlog_rows, "row")],
  ];
  const detail = (sink) => notes(sink.destination && h("p.note", sink.destination), sink.error && h("p.note.bad", sink.error));
  return card("Sinks", null, even(table(columns, all, detail)));
}

function even(element) {
  element.classList.add("even");
  return element;
}

function drops({ events, http, sinks }) {
  const words = (cause) => cause.replaceAll("_", " ");
  const causes = [
    ...Object.entries(events.dropped_by_cause).map(([cause, count]) => [`Dropped: ${words(cause)}`, count, "event"]),
    ["Dropped by the kernel, unread", events.kernel_udp_drops, "datagram"],
    ...sinks.map((sink) => [`Dropped from the backlog of “${sink.name}”`, sink.dropped_rows, "row"]),
    ...Object.entries(http.figures).map(([cause, count]) => [`Turned away: ${words(cause)}`, count, "request"]),
    ["Left out by a filter", events.filtered, "event"],
  ].filter(([, count]) => count);
  const columns = [
    ["Cause", "", ([cause]) => cause],
    ["Count", "number", ([, count, noun]) => plural(count, noun)],
  ];
  return card("Drops by cause", null, causes.length ? table(columns, causes) : h("p.body.muted", "Nothing has been dropped or turned away."));
}

function limits({ spool, window }) {
  const meter = (name, used, limit, unit) =>
    h(
      "div.stack.tight",
      h("div.row.apart", name, h("span.muted", `${quantity(used, unit)} of ${quantity(limit, unit)}`)),
      h("div.meter", h("div", { style: { width: `${Math.min(100, (100 * used) / limit)}%` } })),
    );
  return card(
    "Limits",
    `Windows of ${span(window.seconds)}, ${number(window.early_seals)} sealed early`,
    h("div.body.stack", meter("Spool", spool.bytes, spool.max_bytes, "bytes"), meter("Open series", window.series, window.max_series)),
  );
}
