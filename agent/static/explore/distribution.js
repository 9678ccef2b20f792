// How a key's values are spread, or its totals among a dimension's members.
import { onlyValue } from "../api.js";
import { binName, histogram as drawn } from "../charts/histogram.js";
import { number, multiple, share } from "../format.js";
import { card, figure, table } from "../parts.js";
import { nothing } from "./results.js";

const BINS = 32;
const VALUES = "value";

const subjects = ({ key, dimensions }) => [
  ...(["observe", "record", "gauge"].includes(key.kind) ? [[VALUES, "Values"]] : []),
  ...(["count", "record", null].includes(key.kind) ? dimensions : [])
    .toSorted((a, b) => (b === "uuid") - (a === "uuid"))
    .map((name) => [name, `Sums per ${name}`]),
];
const subject = (slice) => slice.options.get("of") || subjects(slice)[0][0];

export const histogram = { name: "Histogram", fields: ["of"], suits: (slice) => subjects(slice).length > 0, subjects, subject, draw };

async function draw(api, slice) {
  const { key } = slice;
  const unbinned = { ...slice.question, distribution: subject(slice) };
  const [low, high] = await bulkOf(api, unbinned);
  if (low === null) return nothing(slice, [unbinned], "values");
  // A sketch's buckets are 2% wide, so narrower bins would only show those.
  const bin = roundWidth(Math.max((high - low) / BINS, key.kind === "observe" ? Math.abs(high) / 50 : 0) || 1, key.unit);
  const question = { ...unbinned, bin };
  const bins = gather(await api.query(question), bin, low, high);

  const counted = question.distribution === VALUES ? "Values" : `Members of ${question.distribution}`;
  const total = bins.reduce((sum, each) => sum + each.value, 0);
  const columns = [
    ["Bin", "", (each) => binName(each, bin, key.unit)],
    [counted, "number", (each) => number(each.value)],
    ["Share", "number.muted", (each) => share(each.value, total)],
  ];
  return {
    questions: [question],
    figures: figure(counted, number(total)),
    chart: drawn({ name: `The distribution of ${key.key}`, bins, step: bin, unit: key.unit, counted }),
    table: card("Bins", null, table(columns, bins.filter((each) => each.value))),
  };
}

/** The 1st and 99th percentiles, so that a few outliers don't squeeze all the rest into one bin. */
async function bulkOf(api, { distribution, ...question }) {
  if (distribution === VALUES) return Promise.all(["p1", "p99"].map(async (agg) => onlyValue(await api.query({ ...question, agg }))));
  const rows = (await api.query({ ...question, distribution })).filter((row) => row.total !== null);
  const members = rows.reduce((sum, row) => sum + row.value, 0);
  const at = (fraction, seen = 0) => rows.find((row) => (seen += row.value) >= fraction * members)?.total ?? null;
  return [at(0.01), at(0.99)];
}

function roundWidth(width, unit) {
  const [name, size] = multiple(width, unit);
  const power = 10 ** Math.floor(Math.log10(width / size));
  const widths = { s: [1, 2, 5, 10, 15, 30, 60], min: [1, 2, 5, 10, 15, 30, 60] }[name] ?? [1, 2, 5, 10].map((factor) => factor * power);
  return Number(((widths.find((each) => each * size >= width) ?? width / size) * size).toPrecision(12));
}

/** Adjoining bins from `low` to `high`, and an open-ended one on each side that has anything beyond. */
function gather(rows, width, low, high) {
  const [first, last] = [Math.floor(low / width), Math.floor(high / width)];
  const bins = Array.from({ length: last - first + 3 }, (_, index) => ({ from: (first + index - 1) * width, to: (first + index) * width, value: 0 }));
  for (const { total, value } of rows.filter((row) => row.total !== null)) {
    bins[Math.max(0, Math.min(bins.length - 1, Math.round(total / width) - first + 1))].value += value;
  }
  bins[0].from = null;
  bins.at(-1).to = null;
  return bins.filter((each) => each.value || (each.from !== null && each.to !== null));
}
