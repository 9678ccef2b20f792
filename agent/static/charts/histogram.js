// How many values fall into each of some adjoining bins.
import { number, quantity } from "../format.js";
import { frame } from "./frame.js";
import { axis, bars, fromZero, plot, valueAxis } from "./plot.js";

export function binName({ from, to }, unit) {
  if (from === null) return `Under ${quantity(to, unit)}`;
  return to === null ? `${quantity(from, unit)} or more` : `${quantity(from, unit)} – ${quantity(to, unit)}`;
}

/** Each of `bins` has `from`, `to` and `value`. An outer edge may be null, for no end. */
export function histogram({ name, bins, unit, counted }) {
  const starts = [...bins.keys()];
  const edges = [...bins.map((bin) => bin.from), bins.at(-1).to];
  const range = [0, bins.length];
  const describe = (index) => ({
    title: binName(bins[index], unit),
    lines: [{ colour: "series-0", name: counted, text: number(bins[index].value) }],
  });
  return frame("large", name, (element, width, height) => {
    const labels = (_, indexes) => indexes.map((index) => (edges[index] == null ? "" : quantity(edges[index], unit)));
    const options = {
      width,
      height,
      padding: [10, 28, 0, 0],
      scales: { x: { time: false, range: () => range }, y: { range: fromZero } },
      axes: [axis({ incrs: [1, 2, 3, 4, 5, 10, 20, 50], space: 64, values: labels }), valueAxis(null, true)],
      series: [{}, bars(starts, 1, range, width, "series-0")],
      cursor: { points: { show: false } },
    };
    return plot(element, options, [starts.map((start) => start + 0.5), bins.map((bin) => bin.value)], { describe });
  });
}
