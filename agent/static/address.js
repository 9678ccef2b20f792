// The view lives in the URL's fragment, as in `#/explore?key=shop.sale&by=world`.

export function current() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { view, options: new URLSearchParams(query) };
}

/** Parameters from an object. A list repeats its name, and empty values are left out. */
export function parameters(options) {
  const pairs = Object.entries(options).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  return new URLSearchParams(pairs.filter(([, value]) => value || value === 0));
}

export function link(view, options = {}) {
  const query = parameters(options).toString();
  return `#/${view}${query && "?"}${query}`;
}

export function go(href) {
  location.hash = href;
}
