// A measure over time, with its groups ranked below.
import { onlyValue, points } from "../api.js";
import { quantity } from "../format.js";
import { figure } from "../parts.js";
import { groupId, groupName, writeGroups } from "./filters.js";
import { RANKED, nothing, overTime, ranking, valueColumn } from "./results.js";

const DRAWN = 7;

export const chart = { name: "Chart", fields: ["step", "agg", "by"], suits: () => true, draw };

async function draw(api, slice) {
  const { by, measure } = slice;
  const whole = { ...slice.question, agg: measure.agg };
  const wholeOverTime = { ...whole, every: slice.period.every };
  const groups = { ...whole, by: writeGroups(by), top: RANKED + 1 };
  const groupsOverTime = { ...wholeOverTime, by: writeGroups(by), top: DRAWN, overall: true };
  const questions = by.length ? [groupsOverTime, groups] : [wholeOverTime];

  // What adds up needs no query for its total.
  const [totals, timed, ranked] = await Promise.all([measure.additive ? wholeOverTime : whole, ...(by.length || !measure.additive ? questions : [])].map(api.query));
  const rows = timed ?? totals;
  if (!rows.length) return nothing(slice, questions);
  const total = measure.additive ? totals.reduce((sum, row) => sum + row.value, 0) : onlyValue(totals);
  const figures = figure(measure.name, quantity(total, measure.unit));
  if (!by.length) {
    return { questions, figures, chart: overTime(slice, [{ name: measure.name, colour: "series-0", points: points(rows) }], measure) };
  }

  const series = ranked.slice(0, DRAWN).map((group, index) => ({
    name: groupName(group, by),
    colour: `series-${index}`,
    points: points(rows.filter((row) => groupId(row, by) === groupId(group, by))),
  }));
  const colours = series.map((each) => each.colour);
  if (measure.additive && ranked.length > DRAWN) series.push(theRest(points(totals), series));
  const table = ranking(slice, { question: groups, by, rows: ranked, values: [valueColumn(measure)], whole: measure.additive && total, colours });
  return { questions, figures, chart: overTime(slice, series, measure), table };
}

function theRest(totals, series) {
  const rest = ([time, total]) => {
    const left = series.reduce((value, each) => value - (each.points.get(time) ?? 0), total);
    return [time, Math.abs(left) < Math.abs(total) * 1e-9 ? 0 : left];
  };
  return { name: "All others", colour: "series-rest", points: new Map([...totals].map(rest)) };
}
