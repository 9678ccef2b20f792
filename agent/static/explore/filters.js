// Filters and groupings, between their form in a URL, which is the API's, and their parts.
import { ApiError } from "../api.js";

const PLAIN = /^[\w./:@-]+$/;

function json(written) {
  try {
    return JSON.parse(written);
  } catch {
    throw new ApiError(400, `“${written}” in the address is not valid JSON.`);
  }
}

export function writeFilter({ name, values = [], patterns = [], negate = false }) {
  const [value] = values;
  const isPlain = values.length === 1 && PLAIN.test(name) && (value === null || (PLAIN.test(value) && !/^null$/i.test(value)));
  if (isPlain) return `${name}${negate ? "!=" : "="}${value}`;
  // Like "!=", it leaves out the rows without a value.
  if (negate && !values.includes(null)) values = [...values, null];
  return JSON.stringify({ name, values, ...(patterns.length && { patterns }), ...(negate && { negate }) });
}

export function readFilter(written) {
  if (written.startsWith("{")) return { values: [], patterns: [], negate: false, ...json(written), written };
  const [, name = written, negate, list = ""] = written.match(/^([^=]+?)\s*(!?)=(.*)$/s) ?? [];
  const values = list.split(",").map((value) => (["null", "NULL"].includes(value) ? null : value));
  return { name, values, patterns: [], negate: Boolean(negate), written };
}

/** The filters that leave only this row's group. */
export const filtersFor = (row, by) => by.map((name) => writeFilter({ name, values: [row[name] === null ? null : String(row[name])] }));

export const NO_GROUPS = "[]";

export const writeGroups = (by) => (by.length && by.every((name) => PLAIN.test(name)) ? by.join(",") : JSON.stringify(by));

export const readGroups = (written) => (written.startsWith("[") ? json(written) : written.split(","));

export const valueName = (value) => (value === null ? "(none)" : value === "" ? "(empty)" : String(value));

export const groupName = (row, by) => by.map((name) => valueName(row[name])).join(", ");

export const groupId = (row, by) => JSON.stringify(by.map((name) => row[name]));
