// The pieces that views are made of.
import { h } from "./dom.js";

export function card(title, aside, ...content) {
  return h("section.card", { "aria-label": title }, h("header", h("h2", title), aside && h("span.muted.small", aside)), content);
}

export function message(title, text, ...more) {
  return h("div.message", h("strong", title), text && h("p", text), more);
}

export function figure(name, value, note, tone = "") {
  return h(`dl.figure.${tone}`, h("dt", name), h("dd", value), note && h("dd.muted.small", note));
}

/** A key's name, which wraps after its dots before anywhere else. */
export const keyName = (key) => key.split(/(?<=\.)/).map((part) => [part, h("wbr")]);

export function field(name, control) {
  return h("label.field", h("span", name), control);
}

/** `options` are pairs of a value and its text. A current value that is not among them is added. */
export function select(name, options, current, onChange = () => {}) {
  const all = options.some(([value]) => value === current) ? options : [...options, [current, current]];
  return h(
    "select",
    { "aria-label": name, "data-id": name, onchange: (event) => onChange(event.target.value) },
    all.map(([value, text]) => h("option", { value, selected: value === current }, text)),
  );
}

/** A column is its heading, its cells' classes, and a function from an item to a cell's content. */
export function table(columns, items, detail = () => null) {
  const row = (item, index) => {
    const cells = columns.map(([, classes, content]) => h(`td.${classes}`, content(item, index)));
    const link = cells.map((cell) => cell.querySelector("a")).find(Boolean);
    const follow = (event) => event.target.closest("a") || getSelection().toString() || link.click();
    const more = detail(item);
    return [
      link ? h("tr.link", { onclick: follow }, cells) : h("tr", cells),
      more && h("tr.detail", h("td", { colspan: columns.length }, more)),
    ];
  };
  const headings = columns.map(([heading, classes]) => h(`th.${classes}`, { scope: "col" }, heading));
  return h("table", h("thead", h("tr", headings)), h("tbody", items.map(row)));
}

export function copyable(name, text) {
  const code = h("pre", text);
  const copy = async ({ target }) => {
    // Only secure pages have a clipboard. Elsewhere the text is left selected.
    if (!navigator.clipboard) return getSelection().selectAllChildren(code);
    await navigator.clipboard.writeText(text);
    target.textContent = "Copied";
  };
  return h("div.command", code, h("button", { type: "button", "data-id": name, "aria-label": `Copy ${name}`, onclick: copy }, "Copy"));
}
