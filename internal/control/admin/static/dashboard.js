// Every page works without this. It keeps figures live, and adds small comforts.
"use strict";

// A page has two kinds of live part. Those marked "status" are the alerts and the
// node's health: they come from a page that is cheap to make, and nothing holds
// them back. Those marked "page" are its own figures, which wait for their reader.
const feeds = [
  { name: "status", url: "/status", timeout: 5000, pauses: false },
  { name: "page", url: location.href, timeout: 20000, pauses: true },
];
const interval = 3000;
const currency = document.getElementById("currency");
const partsOf = (feed) => [...document.querySelectorAll(`[data-live=${feed.name}]`)];

// served has each part as weir sent it, before a reader pointed at anything.
const served = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.outerHTML]));

// What a finger has touched stays hovered after it has gone, so only a mouse points.
let pointing = true;
document.addEventListener("pointerover", ({ pointerType }) => { pointing = pointerType !== "touch"; });

function inUse(part) {
  const selection = getSelection();
  return part.querySelector(pointing ? ":focus-visible, :active, .hover:hover, a:hover" : ":focus-visible") !== null ||
    (!selection.isCollapsed && selection.containsNode(part, true));
}

// update brings a feed's parts up to date, and reports whether it left one that is in use.
function update(feed, fresh) {
  let paused = false;
  for (const part of partsOf(feed)) {
    const next = fresh.getElementById(part.id);
    if (!next) {
      location.replace(location.pathname + location.search); // the page is another by now, such as one that was unavailable
    } else if (feed.pauses && inUse(part)) {
      paused = true;
    } else if (next.outerHTML !== served.get(part.id)) {
      served.set(part.id, next.outerHTML);
      const bars = () => [...part.querySelectorAll(".hover")];
      const chosen = bars().findIndex((bar) => bar.matches(".chosen"));
      const focused = document.querySelector(":focus-visible");
      const top = focused?.getBoundingClientRect().top;
      // The element stays, so that a screen reader hears what changes in it.
      part.replaceChildren(...next.childNodes);
      if (chosen >= 0) choose(bars()[chosen]);
      // A new alert must not cover what has the focus, or push it out of the window.
      if (part.id === "alerts" && top >= 0 && top < innerHeight) focused.scrollIntoView({ block: "nearest" });
      part.hidden = next.hidden;
      if (!next.dataset.live) delete part.dataset.live;
    }
  }
  return paused;
}

async function refresh(feed) {
  feed.paused = false;
  try {
    const response = await fetch(feed.url, { signal: AbortSignal.timeout(feed.timeout) });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.ok) {
      feed.fault = "";
      feed.paused = update(feed, fresh);
      if (!feed.paused) feed.shown = fresh.getElementById("currency").dataset.shown;
    } else if (response.status === 401) {
      feed.fault = "you are signed out. Reload to sign in.";
    } else {
      feed.fault = fresh.querySelector("main .narrow .text")?.textContent ?? "weir does not answer.";
    }
  } catch {
    feed.fault = "weir does not answer.";
  }
}

// sayHowCurrent tells the reader whether what they see is live, and if not, why and since when.
function sayHowCurrent() {
  const [status, page] = feeds;
  const stopped = feeds.find((feed) => feed.fault);
  let [tone, text] = [null, document.querySelector("[data-live=page], #node") ? "Live" : `As of ${page.shown} UTC. Alerts are live`];
  if (stopped) {
    [tone, text] = ["bad", `Not updated since ${stopped.shown} UTC: ${stopped.fault}`];
  } else if (page.paused) {
    [tone, text] = ["caution", `Paused at ${page.shown} UTC while you point or select. Alerts are live`];
  }
  if (tone) currency.className = tone; else currency.removeAttribute("class");
  if (currency.textContent !== text) currency.textContent = text;
  for (const feed of feeds) {
    for (const part of partsOf(feed)) part.classList.toggle("stale", Boolean(feed.fault || status.fault) && !part.matches("#alerts, #problem"));
  }
}

// rest waits, but no longer than until the tab is shown again.
function rest(milliseconds) {
  return new Promise((resolve) => {
    const wake = () => { clearTimeout(timer); document.removeEventListener("visibilitychange", wake); resolve(); };
    const timer = setTimeout(wake, milliseconds);
    document.addEventListener("visibilitychange", wake);
  });
}

// follow asks less often for a page that is slow to make. It goes by the quicker
// of the last two answers, so that one stall does not slow what comes after it.
async function follow(feed) {
  feed.shown = currency.dataset.shown;
  for (let took = [0, 0]; partsOf(feed).length > 0;) {
    await rest(feed.fault || !feed.pauses ? interval : Math.min(Math.max(interval, 10 * Math.min(...took)), 30000));
    if (document.hidden) continue;
    const started = performance.now();
    await refresh(feed);
    took = [feed.fault ? 0 : performance.now() - started, took[0]];
    sayHowCurrent();
  }
}
if (currency) {
  feeds.forEach(follow);
  sayHowCurrent();
}

// A page that answers a form becomes a plain one, which a reload does not send
// again. One that holds a secret or unsent text stays, so that a reload keeps that.
if (document.querySelector("#result.good") && !document.getElementById("secret")) history.replaceState(null, "", location.href);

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
document.addEventListener("focusout", ({ target }) => { if (target.matches(".plot > svg:has(.chosen)")) choose(null); });

// An override lasts for a length of time or until a date, so choosing one takes back the other.
document.addEventListener("input", ({ target }) => {
  const { for: length, until } = target.form?.elements ?? {};
  if (!length || !until) return;
  if (target === until && until.value) length.value = "date";
  if (target === length && length.value !== "date") until.value = "";
});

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

// Browsers offer the clipboard only over HTTPS and on loopback. Elsewhere a button leaves its text
// selected, and a link is followed. So is one whose answer is a page that says what is wrong.
document.addEventListener("click", async (event) => {
  const { target } = event;
  if (!target.matches("[data-copy]") || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const source = document.getElementById(target.dataset.copy);
  try {
    const response = source ? null : await fetch(target.href);
    if (response?.ok === false) throw new Error(response.statusText);
    await navigator.clipboard.writeText(source ? source.textContent : await response.text());
    target.textContent = "Copied";
  } catch {
    if (!source) return location.assign(target.href);
    getSelection().selectAllChildren(source);
    target.textContent = "Selected: now copy it";
  }
});
