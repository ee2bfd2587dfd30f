// @ts-check
"use strict";

const REFRESH_MS = 2000;

/** Replaces the parts of the page that have changed, except one with selected text. */
async function refresh() {
  // Not location.href, which may hold the credentials that fetch refuses.
  const answer = await fetch(location.origin + location.pathname);
  if (!answer.ok) throw new Error(`the gateway answered ${answer.status}`);
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
  const selection = getSelection();
  for (const part of document.querySelectorAll(".live")) {
    const replacement = fresh.getElementById(part.id);
    const selected = selection?.type === "Range" && selection.containsNode(part, true);
    if (replacement && !selected && !replacement.isEqualNode(part)) part.replaceWith(replacement);
  }
}

async function keepFresh() {
  try {
    if (!document.hidden) await refresh();
  } catch {
    const state = document.getElementById("state");
    state?.classList.add("bad");
    state?.replaceChildren("unreachable");
  }
  setTimeout(keepFresh, REFRESH_MS);
}
setTimeout(keepFresh, REFRESH_MS);

document.addEventListener("click", async ({ target }) => {
  if (!(target instanceof HTMLButtonElement) || !target.previousElementSibling) return;
  const line = target.previousElementSibling;
  // The clipboard exists only on https and localhost. Elsewhere the line is left selected.
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(line.textContent ?? "");
    target.textContent = "Copied";
  } else {
    getSelection()?.selectAllChildren(line);
  }
});
