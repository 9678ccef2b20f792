// The search box and the list of keys.
import { link } from "../address.js";
import { connect } from "../api.js";
import { fill, h } from "../dom.js";
import { keyName } from "../parts.js";

const LIMIT = 100;
const FRESH_FOR_MS = 60_000;

addEventListener("keydown", (event) => {
  const search = document.querySelector(".finder input");
  if (event.key !== "/" || !search || event.target.matches("input")) return;
  event.preventDefault();
  search.focus();
  search.select();
});

export function finder() {
  const search = h("input", { type: "search", placeholder: "Find a key", "aria-label": "Find a key", spellcheck: "false", oninput: type });
  const list = h("ul");
  const element = h("nav.finder", { "aria-label": "Keys", onkeydown: move }, search, list);
  let options = new URLSearchParams();
  let found = { keys: [], text: "", at: -Infinity };
  let typing = new AbortController();
  let searched = Promise.resolve();

  /** Says whether there are any keys to choose from. */
  async function load(api, fresh = false) {
    const text = search.value.trim();
    const keys = await api.keys({ search: text, limit: LIMIT + 1, fresh });
    if (text === search.value.trim()) {
      found = { keys, text, at: performance.now() };
      show();
    }
    return keys.length > 0 || text !== "";
  }

  /** Loads only if the list is old. Any error that it meets will show on the key's own requests. */
  async function keepUp(api) {
    const isMissing = found.keys.length <= LIMIT && !found.text && !found.keys.some(({ key }) => key === options.get("key"));
    if (isMissing || performance.now() - found.at > FRESH_FOR_MS) await load(api).catch(() => {});
  }

  function show() {
    const { keys, text } = found;
    const item = ({ key }) => {
      const href = link("explore", { key, since: options.get("since"), until: options.get("until") });
      return h("li", h("a", { href, "data-id": key, "aria-current": key === options.get("key") && "true", tabindex: -1 }, keyName(key)));
    };
    const remark = keys.length > LIMIT ? `The first ${LIMIT}. Type to narrow them down.` : !keys.length && (text ? "No key matches." : "No keys yet.");
    fill(list, keys.slice(0, LIMIT).map(item), remark && h("li.muted.small.remark", remark));
    // The list is one stop for Tab; the arrow keys move within it.
    (list.querySelector("[aria-current]") ?? list.querySelector("a"))?.setAttribute("tabindex", 0);
  }

  function type() {
    element.classList.add("open");
    typing.abort();
    const { signal } = (typing = new AbortController());
    searched = load(connect(signal)).catch((error) => signal.aborted || fill(list, h("li.note.bad.small.remark", error.message)));
  }

  function move(event) {
    if (event.key === "Enter" && event.target === search) searched.then(() => list.querySelector("a")?.click());
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const stops = [search, ...list.querySelectorAll("a")];
    stops[stops.indexOf(event.target) + step]?.focus();
  }

  function choose(chosen) {
    if (!chosen.get("key") || chosen.get("key") !== options.get("key")) element.classList.toggle("open", !chosen.get("key"));
    options = chosen;
    if (found.keys.length) show();
  }

  search.addEventListener("click", () => element.classList.add("open"));
  list.addEventListener("click", (event) => event.target.closest("a") && element.classList.remove("open"));
  return { element, load, keepUp, choose };
}
