// What the panels share: the ranked table, the legend, and the message for an empty range.
import { go } from "../address.js";
import { swatch } from "../charts/frame.js";
import { timeline } from "../charts/timeline.js";
import { h } from "../dom.js";
import { day, quantity, share } from "../format.js";
import { card, message, table } from "../parts.js";
import { stamp, zoomed } from "../period.js";
import { download } from "./export.js";
import { groupId, groupName } from "./filters.js";

export const RANKED = 50;

/**
 * `rows` answer `question`, with one more than `RANKED` if there are more. `values` are the columns of figures;
 * `whole` is what shares are of, `colours` go with the first rows, and `changes` go into each row's link.
 */
export function ranking(slice, { question, by, rows, values, whole, colours = [], changes }) {
  const largest = Math.max(...rows.slice(0, RANKED).map((row) => Math.abs(row.value)));
  const colour = (index) => colours[index] ?? (colours.length ? "series-rest" : "series-0");
  const name = (row) => h("a.name", { href: slice.drilledInto(row, by, changes), "data-id": groupId(row, by) }, groupName(row, by));
  const bar = (row, index) =>
    h("div.meter", h("div", { style: { width: `${(100 * Math.abs(row.value)) / (largest || 1)}%`, background: `var(--${colour(index)})` } }));
  const columns = [
    ["#", "rank.muted.wide-only", (_, index) => index + 1],
    [by.join(", "), "", (row, index) => h("div.group", colours.length > 0 && swatch(colour(index)), name(row))],
    ["", "share.wide-only", bar],
    ...values.map(([heading, value]) => [heading, "number", value]),
    whole > 0 && ["Share", "number.muted", (row) => share(row.value, whole)],
  ];
  const note = rows.length > RANKED ? `The top ${RANKED}. Choose a row to drill in.` : "Choose a row to drill in.";
  const aside = h("span.row", h("span.wide-only", note), download("Download the table as CSV", question));
  return card("Ranking", aside, table(columns.filter(Boolean), rows.slice(0, RANKED)));
}

export const valueColumn = ({ name, unit }) => [name, (row) => quantity(row.value, unit)];

/** A zoomable chart with its legend. */
export function overTime(slice, series, { unit, additive }) {
  const { period } = slice;
  const onZoom = (from, to) => go(slice.changed(zoomed(from, to, period.step)));
  const legend = series.length > 1 && series.map(({ name, colour }) => h("div.legend", swatch(colour), h("span", name)));
  return [
    timeline({ name: `${slice.key.key} over time`, series, period, unit, additive, onZoom }),
    h("div.row.chart-key", legend, h("span.hint.wide-only", `Every ${period.stepName.replace(/^1 /, "")} · drag to zoom`)),
  ];
}

export function nothing({ key, filters, period, changed }, questions, what = "rows") {
  const lastDay = Date.parse(key.last_day) / 1000;
  const isOlder = lastDay < period.from;
  const href = isOlder && changed({ since: stamp(lastDay), until: stamp(lastDay + 86400), every: null });
  const text = filters.length ? `No ${what} in this range match the filters.` : `This key has no ${what} in this range.`;
  const jump = isOlder && h("p", h("a", { href }, `Go to its latest day, ${day(lastDay + 43200)}`));
  return { questions, chart: message("Nothing here", text, jump) };
}
