// A measure by chunk.
import { go } from "../address.js";
import { heatmap } from "../charts/heatmap.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { figure } from "../parts.js";
import { RANKED, nothing, ranking, valueColumn } from "./results.js";

const BY = ["chunk_x", "chunk_z"];
const MOST_CELLS = 10_000;
const TO_THE_CHART = { show: null };

export const map = { name: "Heat map", fields: ["agg"], suits: ({ hasChunks }) => hasChunks, draw };

async function draw(api, slice) {
  const { measure } = slice;
  // The rollup of chunks has only rows that have one.
  const question = { ...slice.question, where: [...slice.where, "chunk_x!=null"], agg: measure.agg, by: BY.join(), top: MOST_CELLS };
  const answer = await api.query(question);
  const rows = answer.filter((row) => row.chunk_z !== null && row.value !== null);
  if (!rows.length) return nothing(slice, [question]);
  const chart = heatmap({
    name: `${slice.key.key} by chunk`,
    cells: rows.map((row) => ({ x: row.chunk_x, z: row.chunk_z, value: row.value, row })),
    unit: measure.unit,
    measure: measure.name,
    onPick: ({ row }) => go(slice.drilledInto(row, BY, TO_THE_CHART)),
  });
  const mixesWorlds = slice.dimensions.includes("world") && !slice.filters.some((filter) => filter.name === "world");
  const note = mixesWorlds && h("span", "of all worlds; filter to see one");
  return {
    questions: [question],
    figures: figure(answer.length < MOST_CELLS ? "Chunks" : "The highest chunks", [number(rows.length), note]),
    chart,
    table: ranking(slice, { question, by: BY, rows: rows.slice(0, RANKED + 1), values: [valueColumn(measure)], changes: TO_THE_CHART }),
  };
}
