// The agent's public HTTP API, which is where all of the page's data comes from.
import { parameters } from "./address.js";
import { authorization } from "./token.js";

const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** `status` is 0 if nothing answered. */
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Calls that end when `signal` says so. */
export function connect(signal) {
  const get = async (path, options = {}) => {
    const query = parameters(options).toString();
    const response = await fetch(`${path}${query && "?"}${query}`, { headers: authorization(), cache: "no-store", signal }).catch(() => {
      throw new ApiError(0, "Check that it is running.");
    });
    if (response.ok) return response;
    // Only the agent answers in JSON. Anything else is a proxy's way to say that it isn't there.
    const { error } = await response.json().catch(() => ({}));
    throw error ? new ApiError(response.status, error) : new ApiError(0, `A proxy answered with status ${response.status}.`);
  };
  const json = async (path, options) => (await get(path, options)).json();
  return {
    status: () => json("v1/status"),
    keys: (options) => json("v1/keys", options),
    query: (question) => json("v1/query", { tz: ZONE, ...question }),
    csv: async (question) => (await get("v1/query", { tz: ZONE, ...question, format: "csv" })).blob(),
  };
}

/** Rows as a map from each bucket's start, in seconds, to its value. */
export function points(rows) {
  return new Map(rows.filter((row) => row.value !== null).map((row) => [Date.parse(row.time) / 1000, row.value]));
}

export const onlyValue = (rows) => rows[0]?.value ?? null;
