// What the URL asks about a key, with the defaults filled in.
import { link } from "../address.js";
import { measure } from "../measures.js";
import { periodOf } from "../period.js";
import { filtersFor, readFilter, readGroups } from "./filters.js";
import { PANELS } from "./panels.js";

export const CHUNK = ["chunk_x", "chunk_z"];

export function sliceOf(key, options, window) {
  const period = periodOf(options, window, key);
  const where = options.getAll("where");
  const filters = where.map(readFilter);
  const used = (names) => names.filter((name) => key.dimensions.includes(name));
  // The most telling first.
  const dimensions = [...used(["label"]), ...key.tags, ...used(["world", "uuid", "server"])];
  const isPinned = (name) => filters.some((filter) => filter.name === name && !filter.negate && filter.values.length === 1);
  const hasChunks = used(CHUNK).length === CHUNK.length;
  const panels = Object.keys(PANELS).filter((name) => PANELS[name].suits({ key, dimensions, hasChunks }));

  /** The address of this view with some options changed. */
  const changed = (changes) => link("explore", { ...Object.fromEntries(options), where, ...changes });

  return {
    key, options, period, where, filters, dimensions, hasChunks, panels, changed,
    panel: panels.find((name) => name === options.get("show")) ?? "chart",
    measure: measure(key, options.get("agg")),
    by: options.get("by") ? readGroups(options.get("by")) : dimensions.filter((name) => !isPinned(name)).slice(0, 1),
    question: { key: key.key, ...period.range, where },
    drilledInto: (row, by, changes) => changed({ where: [...new Set([...where, ...filtersFor(row, by)])], by: null, ...changes }),
  };
}
