// Taking an answer away: its SQL, and its rows as CSV.
import { go } from "../address.js";
import { connect } from "../api.js";
import { h } from "../dom.js";
import { card, copyable } from "../parts.js";

export function actions(slice, [question]) {
  const showsSql = slice.options.has("sql");
  const toggle = () => go(slice.changed({ sql: showsSql ? null : "1" }));
  return h(
    "div.actions",
    h("button.quiet", { type: "button", "data-id": "sql", "aria-pressed": String(showsSql), onclick: toggle }, "Show SQL"),
    download("Download the chart as CSV", question),
  );
}

/** A button for all of a question's rows, also those beyond the top few on the page. */
export function download(name, question) {
  const save = async ({ target }) => {
    try {
      // A plain link could not carry the token.
      const href = URL.createObjectURL(await connect().csv({ ...question, top: null, overall: null }));
      h("a", { href, download: `${question.key}.csv` }).click();
      setTimeout(URL.revokeObjectURL, 60_000, href);
    } catch (error) {
      target.replaceWith(h("span.note.bad.small", { role: "alert" }, error.message));
    }
  };
  return h("button.quiet", { type: "button", "data-id": name, "aria-label": name, title: name, onclick: save }, "CSV");
}

export async function statements(api, questions) {
  const explained = await Promise.all(questions.map((question) => api.query({ ...question, explain: true })));
  const distinct = new Map(explained.flat().map(({ sql, source }) => [sql, source]));
  const blocks = [...distinct].map(([sql, source], index) => h("div.stack.tight", h("p.muted.small", source), copyable(`statement ${index + 1}`, sql)));
  return card("SQL", null, h("div.body.stack", blocks));
}
