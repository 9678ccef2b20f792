// What a new user sees in place of keys: a line to send.
import { h } from "../dom.js";
import { copyable } from "../parts.js";
import { authorization } from "../token.js";

export function firstEvent() {
  const agent = new URL(".", location).href.replaceAll("'", "%27");
  const token = authorization().Authorization ? '-H "Authorization: Bearer $SPYSTATS_TOKEN"' : null;
  const lines = [`curl '${agent}v1/events'`, token, `-d '{"key": "shop.sale", "value": 3, "label": "book"}'`];
  return h(
    "section.card.first-event",
    h(
      "div.stack",
      h("div", h("h2", "Send your first event"), h("p.muted", "Run this in a terminal. The key shows up here within seconds.")),
      copyable("the command", lines.filter(Boolean).join(" \\\n  ")),
      h("p.muted.small", "StatsD clients, the Python client and collectors work too. To look around with a month of made-up data, run ", h("code", "spystats demo"), "."),
    ),
  );
}
