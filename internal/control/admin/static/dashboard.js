// Every page works without this. It keeps figures live, and adds small comforts.
"use strict";

// A part that someone is moving through, reading or copying from is left as it is.
function inUse(part) {
  const selection = getSelection();
  return part.querySelector(":focus-visible, :active, .hover:hover") !== null ||
    (!selection.isCollapsed && selection.containsNode(part, true));
}

function replace(part, next) {
  const was = part.querySelectorAll("details");
  next.querySelectorAll("details").forEach((details, i) => { details.open = was[i]?.open ?? false; });
  if (next.innerHTML !== part.innerHTML) part.replaceWith(next);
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
      if (next && !inUse(part)) replace(part, next);
    }
  }
  // A page that is slow to make is asked for less often.
  setTimeout(refresh, Math.max(3000, 20 * (performance.now() - started)));
}
if (document.querySelector("main [data-live]")) setTimeout(refresh, 3000);

// choose puts a bar's figures in its chart's caption. Anything else clears them.
function choose(bar) {
  document.querySelector(".chosen")?.classList.remove("chosen");
  for (const caption of document.querySelectorAll("figcaption[data-was]")) {
    caption.textContent = caption.dataset.was;
    delete caption.dataset.was;
  }
  if (!bar?.dataset?.tip) return;
  const caption = bar.closest("figure").querySelector("figcaption");
  caption.dataset.was = caption.textContent;
  caption.textContent = bar.dataset.tip;
  bar.classList.add("chosen");
}
document.addEventListener("pointerover", ({ target }) => choose(target));
document.addEventListener("focusout", () => choose(null));

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const search = document.querySelector("[data-search]");
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  } else if (move && event.target.matches(".plot > svg")) {
    event.preventDefault();
    const bars = [...event.target.querySelectorAll(".hover")];
    const at = bars.findIndex((bar) => bar.matches(".chosen"));
    choose(at < 0 ? bars.at(-1) : bars[at + move] ?? bars[at]);
  }
});

// Browsers offer the clipboard only over HTTPS and on loopback.
const copy = document.querySelector("[data-copy]");
if (copy && navigator.clipboard) {
  copy.hidden = false;
  copy.addEventListener("click", () => navigator.clipboard.writeText(document.querySelector(".secret").textContent)
    .then(() => { copy.textContent = "Copied"; }, () => { copy.textContent = "Not copied"; }));
}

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
