// Making elements. Text only ever becomes text nodes, so no label can turn into markup.

/** `h("a.name", {href, onclick}, "text", child)`. Attributes and children that are null or false are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(rest));
  return element;
}

/** Replace an element's content. Keyboard focus passes to the new element with the same `data-id`. */
export function fill(container, ...children) {
  const focused = container.contains(document.activeElement) && document.activeElement.dataset.id;
  const opened = [...container.querySelectorAll("details[open] > summary")].map((summary) => summary.dataset.id);
  container.replaceChildren(...present(children));
  const find = (id) => container.querySelector(`[data-id="${CSS.escape(id)}"]`);
  for (const id of opened) find(id)?.parentElement.setAttribute("open", "");
  if (focused) find(focused)?.focus({ preventScroll: true });
}

const isPresent = (value) => value != null && value !== false;
const present = (children) => children.flat(Infinity).filter(isPresent);
