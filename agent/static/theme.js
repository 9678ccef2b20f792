// Light or dark. Not a module, so that it runs before the first paint.
{
  const system = matchMedia("(prefers-color-scheme: dark)");
  const preferred = () => (system.matches ? "dark" : "light");

  const apply = () => {
    document.documentElement.dataset.theme = localStorage.getItem("spystats.theme") ?? preferred();
    dispatchEvent(new Event("themechange"));
  };

  const toggle = () => {
    const other = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
    if (other === preferred()) localStorage.removeItem("spystats.theme");
    else localStorage.setItem("spystats.theme", other);
    apply();
  };

  apply();
  system.addEventListener("change", apply);
  addEventListener("DOMContentLoaded", () => document.getElementById("theme").addEventListener("click", toggle));
}
