// The fields that change a slice. Each goes to a new address.
import { go } from "../address.js";
import { connect } from "../api.js";
import { fill, h } from "../dom.js";
import { aggregations, measure } from "../measures.js";
import { field, select } from "../parts.js";
import { RANGES, stamp } from "../period.js";
import { NO_GROUPS, valueName, writeFilter, writeGroups } from "./filters.js";
import { PANELS } from "./panels.js";
import { CHUNK } from "./slice.js";

export function controls(slice) {
  const { key, options, period, dimensions } = slice;
  const choice = (name, option, choices, current) =>
    field(name, select(name, choices, current, (value) => go(slice.changed({ [option]: value }))));
  const aggs = [...aggregations(key), ...dimensions.map((name) => `distinct:${name}`)];
  const groups = [[NO_GROUPS, "Nothing"], ...dimensions.map((name) => [writeGroups([name]), name])];
  if (slice.hasChunks) groups.push([writeGroups(CHUNK), "chunk"]);
  const step = period.every === options.get("every") ? period.every : "";

  const fields = {
    step: () => choice("Step", "every", [["", `Auto (${period.automaticName})`], ...period.steps], step),
    agg: () => choice("Aggregation", "agg", aggs.map((agg) => [agg, measure(key, agg).name]), slice.measure.agg),
    by: () => choice("Group by", "by", groups, writeGroups(slice.by)),
    of: () => choice("Distribution of", "of", PANELS.histogram.subjects(slice), PANELS.histogram.subject(slice)),
  };
  return [
    slice.panels.length > 1 && tabs(slice),
    h("div.controls", range(slice), PANELS[slice.panel].fields.map((name) => fields[name]()), filters(slice)),
  ];
}

function tabs(slice) {
  const tab = (name) => {
    const href = slice.changed({ show: name === "chart" ? null : name });
    return h("a", { href, "data-id": `tab ${name}`, "aria-current": name === slice.panel && "true" }, PANELS[name].name);
  };
  return h("nav.tabs", { "aria-label": "Charts" }, slice.panels.map(tab));
}

function range({ period, changed }) {
  const minutes = { since: stamp(Math.floor(period.from / 60) * 60), until: stamp(Math.ceil(period.to / 60) * 60) };
  const choose = (since) => go(changed(since ? { since, until: null, every: null } : minutes));
  const end = (name, option) => {
    const time = new Date(minutes[option]);
    const value = new Date(time - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
    // Not on every change: a date is another valid one after each digit typed.
    const apply = ({ target }) => target.value && target.value !== value && go(changed({ ...minutes, [option]: stamp(new Date(target.value) / 1000) }));
    const onkeydown = (event) => event.key === "Enter" && apply(event);
    return field(name, h("input", { type: "datetime-local", value, "data-id": name, onblur: apply, onkeydown }));
  };
  return [
    field("Range", select("Range", [...RANGES, ["", "Custom"]], period.preset ?? "", choose)),
    !period.preset && [end("From", "since"), end("To", "until")],
  ];
}

function filters(slice) {
  const chip = ({ name, values, patterns, negate, written }) => {
    const text = `${name} ${negate ? "is not" : "is"} ${[...values, ...patterns].map(valueName).join(" or ")}`;
    const href = slice.changed({ where: slice.where.filter((other) => other !== written) });
    return h("span.chip", h("span", text), h("a", { href, "aria-label": `Remove the filter ${text}`, "data-id": "add filter" }, "×"));
  };
  const adding = h("div.adding");
  const open = () => {
    fill(adding, filterForm(slice, close));
    adding.querySelector("select").focus();
  };
  const close = () => fill(adding, h("button.quiet.add", { type: "button", "data-id": "add filter", onclick: open }, "+ Filter"));
  close();
  return h("div.row", slice.filters.map(chip), slice.dimensions.length > 0 && adding);
}

function filterForm(slice, close) {
  const suggestions = h("datalist", { id: "filter-values" });
  const suggest = async (name) => {
    const rows = await connect().query({ ...slice.question, by: writeGroups([name]), top: 50 }).catch(() => []);
    if (name === dimension.value) fill(suggestions, rows.filter((row) => row[name] !== null).map((row) => h("option", { value: row[name] })));
  };
  const names = [...slice.dimensions, ...(slice.hasChunks ? CHUNK : [])];
  const dimension = select("Dimension", names.map((name) => [name, name]), names[0], suggest);
  const relation = select("Relation", [["", "is"], ["not", "is not"]], "");
  const value = h("input", { list: suggestions.id, "aria-label": "Value", placeholder: "value, pre*, or empty for none", "data-id": "add filter" });
  const submit = (event) => {
    event.preventDefault();
    const match = value.value.includes("*") ? { patterns: [value.value] } : { values: [value.value || null] };
    const added = writeFilter({ name: dimension.value, negate: Boolean(relation.value), ...match });
    go(slice.changed({ where: [...new Set([...slice.where, added])] }));
  };
  suggest(names[0]);
  const cancel = h("button.quiet", { type: "button", "data-id": "add filter", onclick: close }, "Cancel");
  const onkeydown = (event) => event.key === "Escape" && (value.focus(), close());
  return h("form.row", { onsubmit: submit, onkeydown }, dimension, relation, value, suggestions, h("button.primary", "Add"), cancel);
}
