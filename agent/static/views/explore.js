// Explore: one key, sliced as the URL says.
import { fill, h } from "../dom.js";
import { controls } from "../explore/controls.js";
import { actions, statements } from "../explore/export.js";
import { finder } from "../explore/finder.js";
import { PANELS } from "../explore/panels.js";
import { sliceOf } from "../explore/slice.js";
import { keyName, message } from "../parts.js";
import { firstEvent } from "./first-event.js";

export function explore() {
  const keys = finder();
  const heading = h("div.stack.heading");
  const result = h("div.stack.result");
  let headed = null;

  async function draw(context) {
    const { api, options, fresh, isUpdate } = context;
    const name = options.get("key");
    if (name !== headed) fill(heading);
    if (!isUpdate) keys.choose(options);
    if (!name) {
      const any = await keys.load(api, fresh);
      fill(result, any ? h("div.card.wide-only", message("Choose a key", "Pick one from the list, or press / to search.")) : firstEvent());
      return 5;
    }
    try {
      return await drawKey(name, context);
    } finally {
      // Last, so that a long list doesn't hold up the chart, and has a key that a fresh read has just stored.
      keys.keepUp(api);
    }
  }

  async function drawKey(name, { api, status, options, fresh, isUpdate }) {
    const [key] = await api.keys({ key: name, fresh });
    const slice = sliceOf(key, options, status.window.seconds);
    if (!isUpdate) {
      const kind = key.kind && h("span.badge", key.kind);
      fill(heading, h("div", h("div.row", h("h1", keyName(key.key)), kind), key.description && h("p.muted", key.description)), controls(slice));
      headed = name;
    }
    const { questions, figures, chart, table } = await PANELS[slice.panel].draw(api, slice);
    const sql = options.has("sql") && (await statements(api, questions));
    const top = h("div.row.apart.panel-top", h("div.figures", figures), actions(slice, questions));
    fill(result, h("section.card", { "aria-label": "Chart" }, top, chart), sql, table);
    return slice.period.refreshEvery;
  }

  return { element: h("div.explore", keys.element, h("div.stack", heading, result)), result, draw };
}
