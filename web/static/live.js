// While <main> has data-live, fetches the page again and changes only what differs, so that
// scrolling, selections and open sections survive.
"use strict";

const INTERVAL_MS = 1000;

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.nodeType !== Node.ELEMENT_NODE) {
    old.replaceWith(fresh);
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
  const olds = [...old.childNodes];
  const freshes = [...fresh.childNodes];
  freshes.forEach((child, index) => (olds[index] ? patch(olds[index], child) : old.append(child)));
  olds.slice(freshes.length).forEach((child) => child.remove());
}

async function refresh(main) {
  // Not location.href: fetch refuses a URL that holds a password.
  const response = await fetch(location.origin + location.pathname + location.search, {
    signal: AbortSignal.timeout(30000),
  });
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("main");
  document.title = page.title;
  if (fresh.hasAttribute("data-live")) patch(main, fresh);
  else main.replaceWith(fresh);
}

async function follow() {
  const stale = document.getElementById("stale");
  for (let main; (main = document.querySelector("main[data-live]")); ) {
    await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
    if (document.hidden) continue;
    stale.hidden = await refresh(main).then(() => true, () => false);
  }
}

follow();
