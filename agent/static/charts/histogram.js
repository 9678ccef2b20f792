// How many values fall into each of some adjoining bins.
import { edge, number } from "../format.js";
import { frame } from "./frame.js";
import { axis, bars, fromZero, plot, valueAxis } from "./plot.js";

const isOpen = (bin) => bin.from === null || bin.to === null;

export function binName({ from, to }, step, unit) {
  if (from === null) return `Under ${edge(to, step, unit)}`;
  return `${edge(from, step, unit)} ${to === null ? "or more" : `– ${edge(to, step, unit)}`}`;
}

/** Each of `bins` has `from`, `to` and `value`. An outer edge may be null, for no end. */
export function histogram({ name, bins, step, unit, counted }) {
  const starts = [...bins.keys()];
  const edges = [...bins.map((bin) => bin.from), bins.at(-1).to];
  const range = [0, bins.length];
  const describe = (index) => ({
    title: binName(bins[index], step, unit),
    lines: [{ name: counted, text: number(bins[index].value) }],
  });
  return frame("large", name, (element, width, height) => {
    const labels = (_, indexes) => indexes.map((index) => (edges[index] == null ? "" : edge(edges[index], step, unit)));
    const options = {
      width,
      height,
      padding: [10, 28, 0, 0],
      scales: { x: { time: false, range: () => range }, y: { range: fromZero } },
      axes: [axis({ incrs: [1, 2, 3, 4, 5, 10, 20, 50], space: 64, values: labels }), valueAxis(null, true)],
      series: [{}, ...["series-0", "series-rest"].map((fill) => bars(starts, 1, range, width, fill))],
      cursor: { points: { show: false } },
    };
    const heights = [false, true].map((open) => bins.map((bin) => (isOpen(bin) === open ? bin.value : 0)));
    return plot(element, options, [starts.map((start) => start + 0.5), ...heights], { describe });
  });
}
