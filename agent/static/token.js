// The agent's token: keeping it, and asking for it.
import { h } from "./dom.js";
import { field } from "./parts.js";

// Agents behind one proxy share an origin, and so their storage.
const NAME = `spystats.token:${location.pathname}`;

const stored = () => sessionStorage.getItem(NAME) ?? localStorage.getItem(NAME);

export const isTokenMissing = () => "needsToken" in document.body.dataset && stored() === null;

export function authorization() {
  if (stored() === null) return {};
  // A header is a string of bytes.
  return { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(stored()))}` };
}

/** Forgets the token that was refused, if there is one, and asks for another. */
export function tokenForm(onEntered) {
  const wasRefused = stored() !== null;
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(NAME);
  const token = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const remember = h("input", { type: "checkbox" });
  const submit = (event) => {
    event.preventDefault();
    (remember.checked ? localStorage : sessionStorage).setItem(NAME, token.value.trim());
    onEntered();
  };
  return h(
    "form.card.padded.stack.sign-in",
    { onsubmit: submit },
    h("div", h("h1", "Enter the token"), h("p.muted", "It is under ", h("code", "[http]"), " in the agent's config, or in ", h("code", "SPYSTATS_TOKEN"), ".")),
    h("input", { autocomplete: "username", value: "spystats", hidden: true }),
    field("Token", token),
    wasRefused && h("p.note.bad", { role: "alert" }, "The agent refused that token."),
    h("label.row", remember, "Remember it on this device"),
    h("button.primary", "Open the dashboard"),
  );
}
