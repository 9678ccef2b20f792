// Chunks seen from above, with x to the right and z downwards as on the game's maps.
import { h } from "../dom.js";
import { number, quantity } from "../format.js";
import { colour, font, frame, tooltip } from "./frame.js";

const MARGIN = { left: 52, right: 16, top: 8, bottom: 28 };
const SMALLEST_CELL = 3;
const LARGEST_CELL = 36;

/** Each of `cells` has `x`, `z` and `value`. */
export function heatmap({ name, cells, unit, measure, onPick }) {
  const ascending = [...cells].sort((a, b) => a.value - b.value);
  const [lowest, highest] = [ascending[0].value, ascending.at(-1).value];
  // A few chunks usually hold most of the activity, so colour follows the square root.
  const heat = (value) => (highest === lowest ? 0.5 : Math.sqrt((value - lowest) / (highest - lowest)));

  const chart = frame("tall", name, (element, width, height) => {
    const canvas = element.appendChild(h("canvas", { width: width * devicePixelRatio, height: height * devicePixelRatio }));
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    const x = extent(cells.map((cell) => cell.x), MARGIN.left, width - MARGIN.right);
    const z = extent(cells.map((cell) => cell.z), MARGIN.top, height - MARGIN.bottom);
    const fitting = Math.min(x.fit, z.fit, LARGEST_CELL);
    const scale = fitting > SMALLEST_CELL ? Math.floor(fitting) : fitting;
    const place = (along, chunk) => Math.round(along.centre + (chunk - along.middle) * scale);
    const side = Math.max(SMALLEST_CELL, scale > 6 ? scale - 1 : scale);

    drawGrid(context, x, z, scale, place);
    const shade = ramp();
    for (const cell of ascending) {
      context.fillStyle = shade(heat(cell.value));
      context.fillRect(place(x, cell.x) - (side >> 1), place(z, cell.z) - (side >> 1), side, side);
    }

    const show = tooltip(element);
    const cellAt = ({ offsetX, offsetY }) => {
      const distance = (cell) => Math.max(Math.abs(place(x, cell.x) - offsetX), Math.abs(place(z, cell.z) - offsetY));
      const nearest = ascending.reduce((best, cell) => (distance(cell) <= distance(best) ? cell : best));
      return distance(nearest) <= side / 2 + 3 ? nearest : null;
    };
    canvas.onpointermove = (event) => {
      const cell = cellAt(event);
      const content = cell && { title: `Chunk ${cell.x}, ${cell.z}`, lines: [{ name: measure, text: quantity(cell.value, unit) }] };
      canvas.style.cursor = cell ? "pointer" : "";
      show(content, event.offsetX, event.offsetY);
    };
    canvas.onpointerleave = () => show(null);
    canvas.onclick = (event) => cellAt(event) && onPick(cellAt(event));
  });
  const key = h("div.legend", quantity(lowest, unit), h("span.ramp"), quantity(highest, unit));
  return [chart, h("div.row.apart.chart-key", h("span", "chunk_x across, chunk_z down"), key)];
}

function extent(chunks, start, end) {
  const [low, high] = [Math.min(...chunks), Math.max(...chunks)];
  return { start, end, centre: (start + end) / 2, middle: (low + high) / 2, fit: (end - start) / (high - low + 2) };
}

function drawGrid(context, x, z, scale, place) {
  const power = 10 ** Math.max(0, Math.floor(Math.log10(70 / scale)));
  const every = [1, 2, 5, 10].map((factor) => factor * power).find((step) => step * scale >= 70);
  const marks = (along) => {
    const first = Math.ceil((along.middle + (along.start - along.centre) / scale) / every) * every + 0;
    const all = Array.from({ length: (along.end - along.start) / scale / every + 1 }, (_, index) => first + index * every);
    return all.filter((chunk) => place(along, chunk) <= along.end);
  };
  const mark = (chunk, line, align, ...at) => {
    context.fillStyle = colour("grid");
    context.fillRect(...line);
    Object.assign(context, { fillStyle: colour("muted"), font: font(), textAlign: align, textBaseline: "middle" });
    context.fillText(number(chunk), ...at, MARGIN.left - 10);
  };
  for (const chunk of marks(x)) mark(chunk, [place(x, chunk), z.start, 1, z.end - z.start], "center", place(x, chunk), z.end + 14);
  for (const chunk of marks(z)) mark(chunk, [x.start, place(z, chunk), x.end - x.start, 1], "right", x.start - 8, place(z, chunk));
}

/** A function from 0…1 to a colour of the theme's ramp. */
function ramp() {
  const stops = ["heat-low", "heat-middle", "heat-high"].map((name) => colour(name).match(/\w\w/g).map((hex) => parseInt(hex, 16)));
  return (heat) => {
    const [from, to, share] = heat < 0.5 ? [stops[0], stops[1], heat * 2] : [stops[1], stops[2], heat * 2 - 1];
    return `rgb(${from.map((channel, index) => channel + (to[index] - channel) * share).join(" ")})`;
  };
}
