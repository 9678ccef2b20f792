// Numbers, units and times as people read them.

const formatter = (options) => new Intl.NumberFormat(undefined, options).format;
const compact = formatter({ notation: "compact", maximumSignificantDigits: 4 });
const significant = formatter({ maximumSignificantDigits: 3 });
const twoDecimals = formatter({ maximumFractionDigits: 2 });
const percent = formatter({ style: "percent", minimumFractionDigits: 1 });
const precise = formatter({ maximumSignificantDigits: 12 });
const scientific = formatter({ notation: "scientific", maximumSignificantDigits: 4 });

const BYTES = [["B", 1], ["KiB", 2 ** 10], ["MiB", 2 ** 20], ["GiB", 2 ** 30], ["TiB", 2 ** 40], ["PiB", 2 ** 50]];
const SECONDS = [["µs", 1e-6], ["ms", 1e-3], ["s", 1], ["min", 60], ["h", 3600], ["d", 86400]];
const SCALES = {
  bytes: [BYTES, 1],
  ms: [SECONDS, 1e-3],
  s: [SECONDS, 1],
  seconds: [SECONDS, 1],
};

export function number(value) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-6)) return scientific(value);
  return size < 1 ? significant(value) : twoDecimals(value);
}

/** The multiple of `unit` that suits a value: its name, and how many of `unit` it is. */
export function multiple(value, unit) {
  if (!Object.hasOwn(SCALES, unit)) return [unit, 1];
  const [steps, base] = SCALES[unit];
  const [name, size] = steps.findLast(([, size]) => size <= (Math.abs(value) || 1) * base) ?? steps[0];
  return [name, size / base];
}

export function quantity(value, unit) {
  if (value == null) return "–";
  const [name, size] = multiple(value, unit);
  const isMeasured = unit === "%" || Object.hasOwn(SCALES, unit);
  return withUnit((isMeasured && Math.abs(value / size) < 1000 ? significant : number)(value / size), name);
}

/** In full, and in the multiple that suits `step`: for the edges of bins. */
export function edge(value, step, unit) {
  const [name, size] = multiple(step, unit);
  return withUnit(precise(value / size), name);
}

/** An axis' labels, all in one multiple, short but never two alike. */
export function ticks(values, unit) {
  const largest = Math.max(...values.map(Math.abs));
  const [name, size] = multiple(largest, unit);
  const scaled = values.map((value) => value / size);
  const short = scaled.map(largest / size >= 1e4 && largest < 1e15 ? compact : number);
  return (new Set(short).size === short.length ? short : scaled.map(precise)).map((text) => withUnit(text, name));
}

const withUnit = (text, unit) => (!unit ? text : unit === "%" ? `${text}%` : `${text} ${unit}`);

export const share = (part, whole) => percent(part / whole);

export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function span(seconds) {
  const [name, size] = SECONDS.slice(2).findLast(([, size]) => size * 2 <= seconds) ?? SECONDS[2];
  return `${Math.max(0, Math.round(seconds / size))} ${name}`;
}

export const ago = (time) => (time ? `${span(Date.now() / 1000 - time)} ago` : "–");

export const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");

const dates = (options) => {
  const { format } = new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options });
  return (seconds) => format(seconds * 1000);
};
const DAY = { month: "short", day: "numeric" };
const MINUTE = { hour: "2-digit", minute: "2-digit" };
export const month = dates({ month: "short", year: "numeric" });
export const day = dates(DAY);
export const minute = dates(MINUTE);
export const second = dates({ ...MINUTE, second: "2-digit" });
const wholeDay = dates({ weekday: "short", ...DAY, year: "numeric" });

/** A time, as finely as a step of so many seconds needs. */
export function moment(time, step) {
  return step >= 86400 ? wholeDay(time) : `${day(time)}, ${(step < 60 ? second : minute)(time)}`;
}
