// What all charts share: a box that follows its size and the theme, and a tooltip.
import { fill, h } from "../dom.js";

class ChartFrame extends HTMLElement {
  /** Fills the frame, and may return a function that cleans up. */
  paint;
  #cleanUp;
  #observer = new ResizeObserver(() => this.#repaint());

  #repaint = () => {
    this.#cleanUp?.();
    this.replaceChildren();
    this.#cleanUp = this.clientWidth ? this.paint(this, this.clientWidth, this.clientHeight) : null;
  };

  connectedCallback() {
    this.#observer.observe(this);
    addEventListener("themechange", this.#repaint);
  }

  disconnectedCallback() {
    this.#observer.disconnect();
    removeEventListener("themechange", this.#repaint);
    this.#cleanUp?.();
  }
}
customElements.define("chart-frame", ChartFrame);

/** With a `name`, the chart takes the keyboard's focus; without, it is decoration. */
export function frame(size, name, paint) {
  const role = name ? { role: "group", "aria-label": name, "data-id": name, tabindex: 0 } : { "aria-hidden": "true" };
  return Object.assign(h(`chart-frame.${size}`, role), { paint });
}

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

export const font = () => `11px ${getComputedStyle(document.body).fontFamily}`;

export const swatch = (name) => h("span.swatch", { style: { background: `var(--${name})` } });

/** Returns a function that shows `{title, lines}` beside a point of the frame, or without them hides it. */
export function tooltip(element) {
  const box = element.appendChild(h("div.tooltip", { role: "status", hidden: true }));
  return (content, x, y) => {
    box.hidden = !content;
    if (!content) return;
    const line = ({ colour, name, text }) => h("div.line", colour && swatch(colour), h("span", name), h("strong", text));
    fill(box, h("div.muted", content.title), content.lines.map(line));
    const left = x + 14 + box.offsetWidth < element.clientWidth ? x + 14 : x - 14 - box.offsetWidth;
    box.style.left = `${Math.max(0, left)}px`;
    box.style.top = `${Math.max(0, Math.min(y, element.clientHeight - box.offsetHeight))}px`;
  };
}
