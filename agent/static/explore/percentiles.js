// The median and the tail of a timer, over time and by group.
import { onlyValue, points } from "../api.js";
import { quantity } from "../format.js";
import { measure } from "../measures.js";
import { figure } from "../parts.js";
import { groupId, writeGroups } from "./filters.js";
import { RANKED, nothing, overTime, ranking } from "./results.js";

const COLOURS = { p50: "series-0", p95: "series-2", p99: "series-3" };
const AGGS = Object.keys(COLOURS);
const RANK_BY = "p95";

export const percentiles = { name: "Percentiles", fields: ["step", "by"], suits: ({ key }) => key.kind === "observe", draw };

async function draw(api, slice) {
  const { key, by, question } = slice;
  const each = (options) => Promise.all(AGGS.map((agg) => api.query({ ...question, agg, ...options })));
  const every = slice.period.every;
  const questions = [{ ...question, agg: RANK_BY, every }];
  const [wholes, timed, table] = await Promise.all([each(), each({ every }), by.length > 0 && byGroup(api, slice)]);
  if (!timed[0].length) return nothing(slice, questions);
  const series = AGGS.map((agg, index) => ({ name: agg, colour: COLOURS[agg], points: points(timed[index]) }));
  const figures = AGGS.map((agg, index) => figure(measure(key, agg).name, quantity(onlyValue(wholes[index]), key.unit)));
  return { questions, figures, chart: overTime(slice, series, { unit: key.unit }), table };
}

async function byGroup(api, slice) {
  const { key, by } = slice;
  const question = { ...slice.question, agg: RANK_BY, by: writeGroups(by) };
  const rows = await api.query({ ...question, top: RANKED + 1 });
  // With more groups than are shown, the other columns are asked only about those that are.
  const shown = (name) => JSON.stringify({ name, values: [...new Set(rows.map((row) => (row[name] === null ? null : String(row[name]))))] });
  const where = [...slice.where, ...(rows.length > RANKED ? by.map(shown).filter((filter) => filter.length < 2000) : [])];
  const column = async (agg) => {
    const answer = agg === RANK_BY ? rows : await api.query({ ...question, agg, where });
    const values = new Map(answer.map((row) => [groupId(row, by), row.value]));
    return [agg, (row) => quantity(values.get(groupId(row, by)), key.unit)];
  };
  return ranking(slice, { question, by, rows, values: await Promise.all(AGGS.map(column)) });
}
