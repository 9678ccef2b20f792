// The range of time that a view shows, and its step.
import { ApiError } from "./api.js";

const UNITS = { s: 1, m: 60, h: 3600, d: 86400, w: 604800 };
const DEFAULT_RANGE = "1h";
const AUTOMATIC_BUCKETS = 170;
const MOST_BUCKETS = 1500;
const BUSY_ROWS = 20_000;
const ROWS_PER_OBSERVATION = 7;

export const RANGES = [
  ["15m", "Last 15 minutes"], ["1h", "Last hour"], ["6h", "Last 6 hours"], ["24h", "Last 24 hours"],
  ["7d", "Last 7 days"], ["30d", "Last 30 days"], ["90d", "Last 90 days"], ["365d", "Last year"],
];

const STEPS = [
  ["10s", "10 seconds"], ["1m", "1 minute"], ["5m", "5 minutes"], ["15m", "15 minutes"],
  ["1h", "1 hour"], ["6h", "6 hours"], ["1d", "1 day"], ["1w", "1 week"],
];

function seconds(written) {
  const [, amount, unit] = written.match(/^(\d+)([smhdw])$/) ?? [];
  return amount * UNITS[unit];
}

export const stamp = (time) => new Date(time * 1000).toISOString().replace(".000", "");

/** Whole hours come from rollups; finer steps read every raw row. */
const isBusy = (key) => key.recent_rows * (key.kind === "observe" ? ROWS_PER_OBSERVATION : 1) > BUSY_ROWS;

/** From the URL's `since`, `until` and `every`. Rows are a `window` apart, so no automatic step is finer. */
export function periodOf(options, window, key = null) {
  const now = Date.now() / 1000;
  const read = (written) => {
    const time = seconds(written) ? now - seconds(written) : Date.parse(written) / 1000;
    if (Number.isNaN(time)) throw new ApiError(400, `“${written}” is neither an age such as 7d nor an RFC 3339 time.`);
    return time;
  };
  const [since, until] = [options.get("since") || DEFAULT_RANGE, options.get("until")];
  const [from, to] = [read(since), until ? read(until) : now];
  if (from >= to) throw new ApiError(400, "The range must end after it starts.");

  const giving = (buckets) => STEPS.filter(([step]) => (to - from) / seconds(step) <= buckets);
  const finest = Math.max(window, to - from > 600 && UNITS.m, to - from >= 12 * UNITS.h && key && isBusy(key) && UNITS.h);
  const automatic = giving(AUTOMATIC_BUCKETS).find(([step]) => seconds(step) >= finest) ?? STEPS.at(-1);
  const steps = giving(MOST_BUCKETS);
  const [every, stepName] = steps.find(([step]) => step === options.get("every")) ?? automatic;
  const step = seconds(every);
  return {
    from, to, step, every, stepName, steps,
    automaticName: automatic[1],
    preset: !until && seconds(since) ? since : null,
    // An age goes to the agent as it is, since its clock stamped the rows.
    range: { since: seconds(since) ? since : stamp(from), until: until && stamp(to) },
    refreshEvery: to < now - 2 * window ? 300 : step > 300 ? 60 : 5,
  };
}

/** The URL's options for a dragged range, widened to whole buckets. */
export function zoomed(from, to, step) {
  const grain = Math.min(step, UNITS.h);
  return { since: stamp(Math.floor(from / grain) * grain), until: stamp(Math.ceil(to / grain) * grain), every: null };
}
