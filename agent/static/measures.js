// Which aggregations suit each kind of key, and what they mean.

const NAMES = {
  sum: "Sum", avg: "Average", min: "Minimum", max: "Maximum", last: "Last value", count: "Count",
  p50: "Median", p95: "95th percentile", p99: "99th percentile", distinct: "Distinct members",
};

// The first is the default.
const BY_KIND = {
  count: ["sum", "avg", "min", "max"],
  gauge: ["avg", "last", "min", "max"],
  observe: ["avg", "p50", "p95", "p99", "min", "max", "count", "sum"],
  distinct: ["distinct"],
  record: ["count", "sum", "avg", "p50", "p95", "p99", "min", "max"],
};
const FOR_OTHER_WRITERS = ["sum", "count", "avg", "last", "min", "max"];

export const aggregations = (key) => BY_KIND[key.kind] ?? FOR_OTHER_WRITERS;

/** An aggregation of a key: its name, its unit, and whether its parts add up to its whole. */
export function measure(key, chosen) {
  const agg = chosen || aggregations(key)[0];
  const counts = agg === "count" || agg.startsWith("distinct");
  const name = Object.hasOwn(NAMES, agg) ? NAMES[agg] : agg.replace("distinct:", "Distinct ");
  return {
    agg,
    name: key.kind === "count" && ["avg", "min", "max"].includes(agg) ? `${name} row` : name,
    unit: counts ? null : key.unit,
    additive: agg === "sum" || agg === "count",
  };
}
