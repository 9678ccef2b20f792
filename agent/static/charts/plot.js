// uPlot with our axes, tooltip and keys.
import { ticks } from "../format.js";
import uPlot from "../vendor/uplot/uPlot.esm.js";
import { colour, font, tooltip } from "./frame.js";

export function axis(options) {
  return { stroke: colour("muted"), font: font(), ticks: { show: false }, grid: { show: false }, size: 28, ...options };
}

export function valueAxis(unit, wholeNumbers, space = 44) {
  const scaled = (steps, base, powers) => powers.flatMap((power) => steps.map((step) => step * base ** power));
  const upTo = (count) => [...Array(count).keys()];
  const width = ({ ctx }, labels) => {
    ctx.font = font();
    return Math.ceil(Math.max(0, ...(labels ?? []).map((label) => ctx.measureText(label).width))) + 14;
  };
  return axis({
    grid: { stroke: colour("grid"), width: 1 },
    values: (_, values) => ticks(values, unit),
    size: (plot, labels) => {
      // uPlot remembers which font it last set.
      plot.ctx.save();
      const size = width(plot, labels);
      plot.ctx.restore();
      return size;
    },
    space,
    ...(wholeNumbers && { incrs: scaled([1, 2, 5], 10, upTo(40)) }),
    ...(unit === "bytes" && { incrs: scaled([1, 2, 5, 10, 20, 50, 100, 200, 512], 1024, upTo(12)) }),
  });
}

/** The value scale always holds zero, so that heights compare. */
export const fromZero = (_, low, high) => (low || high ? [Math.min(0, low) * 1.08, Math.max(0, high) * 1.08] : [0, 1]);

/** A series of bars that begin at `starts` and take `step` each, on an x scale of `range` over `pixels`. */
export function bars(starts, step, range, pixels, fill) {
  const pixel = (range[1] - range[0]) / pixels;
  const gap = step > 3 * pixel ? Math.min(Math.max(step * 0.16, pixel), 6 * pixel) : 0;
  const disp = {
    x0: { unit: 1, values: () => starts.map((start) => start + gap / 2) },
    size: { unit: 1, values: () => [Math.max(step - gap, pixel)] },
  };
  return { paths: uPlot.paths.bars({ disp }), fill: colour(fill), width: 0, points: { show: false } };
}

/** Draws, and returns the clean-up. `describe(index)` gives the tooltip, and `onZoom(from, to)` takes a drag. */
export function plot(element, options, data, { describe, onZoom }) {
  const show = tooltip(element);
  const setCursor = ({ cursor, over }) =>
    show(cursor.idx != null && cursor.left >= 0 && describe(cursor.idx), over.offsetLeft + cursor.left, over.offsetTop);
  const setSelect = ({ select }) => {
    if (select.width > 4) onZoom(chart.posToVal(select.left, "x"), chart.posToVal(select.left + select.width, "x"));
    chart.setSelect({ width: 0, height: 0 }, false);
  };
  const cursor = {
    show: Boolean(describe),
    y: false,
    drag: { x: Boolean(onZoom), y: false, setScale: false },
    bind: { dblclick: () => null },
    ...options.cursor,
  };
  const hooks = { setCursor: [setCursor], setSelect: onZoom ? [setSelect] : [] };
  const chart = new uPlot({ ...options, cursor, hooks, legend: { show: false } }, data, element);

  element.onkeydown = (event) => {
    const last = data[0].length - 1;
    const now = chart.cursor.idx;
    const index = { ArrowLeft: (now ?? last + 1) - 1, ArrowRight: (now ?? -1) + 1, Home: 0, End: last }[event.key];
    if (index === undefined || event.altKey) return;
    event.preventDefault();
    const left = chart.valToPos(data[0][Math.max(0, Math.min(last, index))], "x");
    chart.setCursor({ left: Math.max(0, left), top: 1 });
  };
  element.onblur = () => chart.setCursor({ left: -10, top: -10 });
  return () => chart.destroy();
}
