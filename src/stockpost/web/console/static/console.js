// Keeps each [data-live] region up to date by fetching the page again. The server draws everything.
"use strict";

const REFRESH_MS = 2500;

function isInUse(region) {
  const typing = region.contains(document.activeElement) && document.activeElement.matches("input, select, textarea");
  const selection = getSelection();
  const selecting = !selection.isCollapsed && region.contains(selection.anchorNode);
  return typing || selecting || region.querySelector("details[open], [data-edited], [data-sent], :active") !== null;
}

function redraw(region, fresh) {
  const stops = (root) => [...root.querySelectorAll("a, button, summary, [tabindex]")];
  const identity = (stop) => stop.textContent + (stop.getAttribute("href") ?? stop.form?.getAttribute("action"));
  const panes = (root) => [...root.querySelectorAll(".scroll, pre")];
  const focused = region.contains(document.activeElement) && identity(document.activeElement);
  const places = panes(region).map((pane) => [pane.scrollLeft, pane.scrollTop]);
  region.replaceChildren(...fresh.childNodes);
  panes(region).forEach((pane, index) => pane.scrollTo(...(places[index] ?? [0, 0])));
  stops(region).find((stop) => identity(stop) === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  const regions = document.querySelectorAll("[data-live]");
  if (!regions.length) return;
  const stale = document.getElementById("stale");
  try {
    const response = await fetch(document.body.dataset.here, { signal: AbortSignal.timeout(10000) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    // Signed out, or someone else signed in from another tab.
    if (response.ok && page.body.dataset.csrf !== document.body.dataset.csrf) {
      return location.assign(document.body.dataset.here);
    }
    stale.hidden = response.ok;
    for (const region of regions) {
      const fresh = page.getElementById(region.id);
      if (fresh && fresh.textContent !== region.textContent && !isInUse(region)) redraw(region, fresh);
    }
  } catch {
    stale.hidden = false;
  }
}

async function keepFresh() {
  if (!document.hidden) await refresh();
  setTimeout(keepFresh, REFRESH_MS);
}
setTimeout(keepFresh, REFRESH_MS);

document.addEventListener("input", ({ target }) => {
  target.dataset.edited = "";
  // A difference that was reviewed no longer matches the text.
  document.getElementById(target.form?.dataset.hides)?.remove();
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post" || form.matches(".report")) return;
  if ("sent" in form.dataset) return event.preventDefault();
  form.dataset.sent = "";
  setTimeout(() => delete form.dataset.sent, 3000);
});

document.getElementById("menu-button")?.addEventListener("click", ({ currentTarget: button }) => {
  button.setAttribute("aria-expanded", button.getAttribute("aria-expanded") !== "true");
});
