// While <main> has data-live, fetches the page again and changes only what differs, so that
// scrolling, focus, selections, open sections and half-made choices survive.
"use strict";

const INTERVAL_MS = 1000;

// A row, a section or a link is never rewritten into another, which would move it from under the user.
function identity(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  return `${node.nodeName} ${node.id || node.dataset.key || node.getAttribute("href") || ""}`;
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
  patchChildren(old, fresh);
}

function patchChildren(old, fresh) {
  const unmatched = new Map();
  for (const child of old.childNodes) {
    if (!unmatched.has(identity(child))) unmatched.set(identity(child), []);
    unmatched.get(identity(child)).push(child);
  }
  const wanted = [...fresh.childNodes].map((child) => {
    const own = unmatched.get(identity(child))?.shift();
    if (own) patch(own, child);
    return own ?? child;
  });
  [...unmatched.values()].flat().forEach((child) => child.remove());
  // Moving an element takes its focus and its scroll position, so text is moved around it instead.
  let next = old.firstChild;
  for (const child of wanted) {
    if (child.parentNode === old && child.nodeType === Node.ELEMENT_NODE) {
      while (next !== child && next.nodeType !== Node.ELEMENT_NODE) {
        const text = next;
        next = next.nextSibling;
        text.remove();
      }
    }
    if (child === next) next = next.nextSibling;
    else old.insertBefore(child, next);
  }
}

// A job's row leaves one table for another as it starts and ends. The focus follows it there.
function keepingFocus(main, change) {
  const focused = document.activeElement;
  change();
  if (focused === document.activeElement || !focused.matches("a")) return;
  const same = [...main.querySelectorAll("a")].find((link) => link.href === focused.href);
  (focused.isConnected ? focused : same)?.focus({ preventScroll: true });
}

async function refresh(main) {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
  // The token was removed or has expired, so the same address now gives the form to sign in.
  if ([401, 429].includes(response.status)) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("main");
  document.title = page.title;
  keepingFocus(main, () => patch(main, fresh));
}

async function follow() {
  const stale = document.getElementById("stale");
  for (let main; (main = document.querySelector("main[data-live]")); ) {
    await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
    if (document.hidden) continue;
    stale.hidden = await refresh(main).then(() => true, () => false);
  }
}

// Back may bring a page from the browser's cache, with the choices that led away from it.
addEventListener("pageshow", (event) => {
  if (event.persisted) document.querySelectorAll("form.filters").forEach((form) => form.reset());
});

// The second click of a double click may land on the next page, where another button has that place.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
});

addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

follow();
