// Values over time: stacked bars for what adds up, lines for levels.
import * as format from "../format.js";
import { colour, frame } from "./frame.js";
import { axis, bars, fromZero, plot, valueAxis } from "./plot.js";

const DAY = 86400;

/**
 * Each of `series` has a `name`, a `colour` and `points`, a map from a bucket's start to its value.
 * `period` has `from`, `to` and `step`, in seconds. `size` is "large", "small" or "spark".
 * A `ceiling` fixes the top of the scale.
 */
export function timeline({ name, series, period, unit = null, additive = false, size = "large", ceiling, onZoom }) {
  const values = series.flatMap(({ points }) => [...points.values()]);
  const stacked = additive && (series.length === 1 || values.every((value) => value >= 0));
  const found = new Set(series.flatMap(({ points }) => [...points.keys()]));
  const sorted = [...found].sort((a, b) => a - b);
  const times = stacked ? sorted : withGaps(sorted, period.step);
  const columns = series.map(({ points }) => times.map((time) => points.get(time) ?? (additive && found.has(time) ? 0 : null)));
  const range = [Math.min(period.from, times[0] ?? Infinity), Math.max(period.to, (times.at(-1) ?? 0) + (stacked ? period.step : 0))];

  const describe = (index) => ({
    title: format.moment(times[index], period.step),
    lines: series.flatMap(({ name, colour }, which) =>
      columns[which][index] === null ? [] : [{ name, colour, text: format.quantity(columns[which][index], unit) }],
    ),
  });

  return frame(size, size !== "spark" && name, (element, width, height) => {
    const drawn = stacked ? asBars(series, columns, times, period.step, width, range) : asLines(series, columns, times, size);
    const axes = [timeAxis(size), valueAxis(unit, values.every(Number.isInteger), size === "large" ? 48 : 26)];
    const options = {
      width,
      height,
      padding: size === "spark" ? [2, 0, 1, 0] : [10, 16, 0, 0],
      scales: { x: { range: () => range }, y: { range: ceiling ? [0, ceiling] : fromZero } },
      axes: size === "spark" ? [{ show: false }, { show: false }] : axes,
      series: [{}, ...drawn.series],
      cursor: { points: stacked ? { show: false } : { size: 7 } },
    };
    return plot(element, options, drawn.data, size === "spark" ? {} : { describe, onZoom });
  });
}

function asBars(series, columns, times, step, width, range) {
  let below = times.map(() => 0);
  const tops = columns.map((column) => (below = column.map((value, index) => value + below[index])));
  // The tallest first, so that each lower one is painted over it.
  return {
    data: [times.map((time) => time + step / 2), ...tops.reverse()],
    series: series.map((each) => bars(times, step, range, width, each.colour)).reverse(),
  };
}

function asLines(series, columns, times, size) {
  const line = (each, which) => {
    const stroke = colour(each.colour);
    const column = columns[which];
    const lone = [...column.keys()].filter((at) => column[at] !== null && column[at - 1] == null && column[at + 1] == null);
    return {
      stroke,
      width: size === "large" ? 1.75 : 1.5,
      fill: series.length === 1 ? `${stroke}1f` : undefined,
      points: { show: false, filter: () => (lone.length ? lone : null), size: 5, fill: stroke },
    };
  };
  return { data: [times, ...columns], series: series.map(line) };
}

/** Adds an empty time wherever the readings pause for longer than is usual for them, to break the line there. */
function withGaps(times, step) {
  const pauses = times.slice(1).map((time, index) => time - times[index]).sort((a, b) => a - b);
  const longest = 2.5 * Math.max(step, pauses[(pauses.length - 1) >> 1] ?? 0);
  return times.flatMap((time, index) => (times[index + 1] - time > longest ? [time, time + step] : [time]));
}

function timeAxis(size) {
  const label = (time, every) => {
    if (every >= 28 * DAY) return format.month(time);
    if (every >= DAY || time === midnight(time)) return format.day(time);
    return every < 60 ? format.second(time) : format.minute(time);
  };
  return axis({ space: size === "large" ? 84 : 64, values: (_, times, __, ___, every) => times.map((time) => label(time, every)) });
}

const midnight = (time) => new Date(time * 1000).setHours(0, 0, 0, 0) / 1000;
