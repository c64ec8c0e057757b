// Every page works without this. It keeps figures live, and adds small comforts.
"use strict";

// A part that someone is using, reading or copying from is left as it is.
function inUse(part) {
  const selection = getSelection();
  return part.contains(document.activeElement) || part.querySelector(".hover:hover") !== null ||
    (!selection.isCollapsed && selection.containsNode(part, true));
}

async function refresh() {
  const started = performance.now();
  if (!document.hidden) {
    let fresh = null;
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(20000) });
      if (response.ok) fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    } catch {
      // The notice below says so.
    }
    document.getElementById("stale").hidden = fresh !== null;
    for (const part of document.querySelectorAll("[data-live]")) {
      const next = fresh?.getElementById(part.id);
      if (next && !inUse(part) && next.innerHTML !== part.innerHTML) part.replaceWith(next);
    }
  }
  // A page that is slow to make is asked for less often.
  setTimeout(refresh, Math.max(3000, 20 * (performance.now() - started)));
}
if (document.querySelector("main [data-live]")) setTimeout(refresh, 3000);

document.addEventListener("pointerover", ({ target }) => {
  for (const caption of document.querySelectorAll("figcaption[data-was]")) caption.textContent = caption.dataset.was;
  if (!target.dataset?.tip) return;
  const caption = target.closest("figure").querySelector("figcaption");
  caption.dataset.was = caption.textContent;
  caption.textContent = target.dataset.tip;
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("[data-search]");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
});

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// Going back, unlike a link, keeps what was typed.
document.querySelector("[data-back]")?.addEventListener("click", (event) => {
  if (document.referrer) {
    event.preventDefault();
    history.back();
  }
});
