// Overview: the host's figures and the busiest keys.
import { go, link } from "../address.js";
import { onlyValue, points } from "../api.js";
import { timeline } from "../charts/timeline.js";
import { fill, h } from "../dom.js";
import { quantity } from "../format.js";
import { measure } from "../measures.js";
import { card, figure, keyName, select, table } from "../parts.js";
import { RANGES, periodOf } from "../period.js";
import { firstEvent } from "./first-event.js";

const BUSIEST = 8;
// Enough to get past the system collector's own keys.
const CANDIDATES = 60;
const KEEP_KEYS_MS = 60_000;
const HOST = [
  { name: "CPU", note: "in use", unit: "%", agg: "avg", keys: { CPU: "system.cpu.percent" } },
  { name: "Memory", note: "in use", unit: "%", agg: "avg", keys: { Memory: "system.memory.percent" } },
  { name: "Disk", note: "on the fullest", unit: "%", agg: "max", keys: { Disk: "system.disk.percent" } },
  {
    name: "Network", note: "in this range", unit: "bytes", agg: "sum",
    keys: { Received: "system.network.received_bytes", Sent: "system.network.sent_bytes" },
  },
];

export function overview() {
  const heading = h("div.row.apart", h("h1", "Overview"));
  const result = h("div.stack.result");
  let own = [];
  let foundAt;

  async function draw({ api, status, options, fresh, mayBeFresh, isUpdate }) {
    const periodFor = (key) => periodOf(options, status.window.seconds, key);
    const period = periodFor(null);
    if (!isUpdate) {
      const range = select("Range", RANGES, period.preset ?? "Custom", (since) => go(link("overview", { since })));
      fill(heading, h("h1", "Overview"), range);
    }
    const anyArrived = [status.http, ...status.collectors].some((source) => source.type !== "system" && source.accepted);
    const [host, busiest] = await Promise.all([
      hostTiles(api, status, period, fresh),
      findKeys(api, fresh || (mayBeFresh && anyArrived && !own.length)).then(() => own.length > 0 && busiestKeys(api, own, periodFor)),
    ]);
    fill(result, host, busiest || firstEvent());
    return busiest ? period.refreshEvery : 2;
  }

  /** A full list changes slowly, and ranking thousands of keys is the costliest part of this view. */
  async function findKeys(api, fresh) {
    if (own.length === BUSIEST && performance.now() - foundAt < KEEP_KEYS_MS) return;
    const all = await api.keys({ order: "busiest", limit: CANDIDATES, fresh });
    own = all.filter(({ key }) => !key.startsWith("system.")).slice(0, BUSIEST);
    foundAt = performance.now();
  }

  return { element: h("div.stack", heading, result), result, draw };
}

async function hostTiles(api, status, period, fresh) {
  const where = JSON.stringify({ name: "server", values: [status.server || null] });
  const tile = async ({ name, note, unit, agg, keys }) => {
    const line = async ([name, key], index) => {
      const rows = await api.query({ key, agg, where, ...period.range, every: period.every, missing_ok: true, fresh });
      return { name, colour: index ? "series-5" : "series-0", points: points(rows) };
    };
    const series = await Promise.all(Object.entries(keys).map(line));
    const values = series.flatMap((each) => [...each.points.values()]);
    const additive = agg === "sum";
    const headline = additive && values.length ? sum(values) : values.at(-1);
    const href = link("explore", { key: Object.values(keys).at(-1), ...period.range, where });
    const element = h(
      "section.card.host",
      { "aria-label": name },
      h("a", { href, "data-id": `host ${name}` }, figure(name, [quantity(headline, unit), values.length > 0 && h("span", note)])),
      values.length ? timeline({ name: `${name} over time`, series, period, unit, additive, size: "small", ceiling: unit === "%" && 100 }) : h("p.muted.small", "No reading yet"),
    );
    return { element, hasReadings: values.length > 0 };
  };
  const tiles = await Promise.all(HOST.map(tile));
  if (tiles.some((each) => each.hasReadings) || status.collectors.some((collector) => collector.type === "system")) {
    return h("div.hosts", tiles.map((each) => each.element));
  }
  return h("p.muted", "To see this host's CPU, memory, disk and network here, add a collector with ", h("code", 'type = "system"'), ".");
}

async function busiestKeys(api, keys, periodFor) {
  const summarise = async (key) => {
    const period = periodFor(key);
    const { agg, name, unit, additive } = measure(key);
    const question = { key: key.key, agg, ...period.range };
    const [rows, whole] = await Promise.all([api.query({ ...question, every: period.every }), !additive && api.query(question)]);
    const series = [{ colour: "series-0", points: points(rows) }];
    return {
      ...key,
      href: link("explore", { key: key.key, ...period.range }),
      chart: rows.length ? timeline({ series, period, additive, size: "spark" }) : h("span.muted.small", "Nothing in this range"),
      value: quantity(additive ? sum(rows.map((row) => row.value)) : onlyValue(whole), unit),
      measure: name,
    };
  };
  const named = ({ key, href, description }) => [
    h("a.name", { href, "data-id": key }, keyName(key)),
    description && h("div.muted.small.wide-only", description),
  ];
  const columns = [
    ["Key", "", named],
    ["Kind", "wide-only", ({ kind }) => kind && h("span.badge", kind)],
    ["Trend", "trend", ({ chart }) => chart],
    ["In this range", "number", ({ value, measure }) => [h("div.name", value), h("div.muted.small", measure)]],
  ];
  const items = await Promise.all(keys.map(summarise));
  return card("Busiest keys", h("a.more", { href: link("explore"), "data-id": "all keys" }, "All keys"), table(columns, items));
}

const sum = (values) => values.reduce((total, value) => total + value, 0);
