// A plain text area, over a coloured copy of its lines. Tab leaves it, as in any form.

import { h } from "./dom.js";
import { t } from "./i18n.js";

// A comment, a quoted string, a key, or a number or constant. Colour is a guess, and decides nothing.
const TOKEN =
  /((?<!\S)#.*)|("[^"]*"|'[^']*')|((?<![\w.-])[\w.-]+(?=:(?:\s|$)))|(?<![\w.-])(?:\d[\d.]*|true|false|null)(?![\w-])/g;
const LONGEST_COLOURED = 2000;

export function createEditor(text, onchange) {
  const area = h("textarea", {
    "aria-label": t("Policy text"),
    spellcheck: "false",
    autocapitalize: "off",
    wrap: "off",
    oninput() {
      paint();
      onchange();
    },
    onkeydown: keepIndent,
    // The frame scrolls, and the area must stay over its copy.
    onscroll: () => area.scrollTo(0, 0),
  });
  const copy = h(".copy", { "aria-hidden": "true" });
  const element = h(".editor", h(".sheet", copy, area));
  let painted = [];

  /** Only the lines between the unchanged start and the unchanged end are drawn again. */
  function paint() {
    const lines = area.value.split("\n");
    const shorter = Math.min(lines.length, painted.length);
    let [start, end] = [0, 0];
    while (start < shorter && lines[start] === painted[start]) start++;
    while (end < shorter - start && lines.at(-1 - end) === painted.at(-1 - end)) end++;
    [...copy.children].slice(start, painted.length - end).forEach((line) => line.remove());
    const fresh = new DocumentFragment();
    lines.slice(start, lines.length - end).forEach((line) => fresh.append(coloured(line)));
    copy.insertBefore(fresh, copy.children[start] ?? null);
    painted = lines;
  }

  function keepIndent(event) {
    if (event.key !== "Enter" || event.isComposing) return;
    const before = area.value.slice(0, area.selectionStart);
    const indent = before.slice(before.lastIndexOf("\n") + 1).match(/^ */)[0];
    // This is the one way to insert text that undo knows of.
    if (document.execCommand("insertText", false, `\n${indent}`)) event.preventDefault();
  }

  function mark(problems) {
    for (const line of copy.querySelectorAll("[data-tone]")) delete line.dataset.tone;
    for (const { line, tone } of problems.toReversed()) lineAt(line).dataset.tone = tone;
  }

  function goTo(line, column = 1) {
    const offset = painted
      .slice(0, line - 1)
      .reduce((sum, each) => sum + each.length + 1, column - 1);
    area.focus({ preventScroll: true });
    area.setSelectionRange(offset, offset);
    lineAt(line).scrollIntoView({ block: "nearest", inline: "start" });
  }

  const lineAt = (line) => copy.children[line - 1] ?? copy.lastChild;

  area.value = text;
  paint();
  return { element, text: () => area.value, mark, goTo };
}

/** Text goes in as it is, with nothing spelled out, so that each character lies under its twin. */
function coloured(text) {
  const line = h(".line");
  let from = 0;
  for (const found of text.length > LONGEST_COLOURED ? [] : text.matchAll(TOKEN)) {
    const [whole, comment, string, key] = found;
    const token = h(`span.${comment ? "comment" : string ? "quoted" : key ? "key" : "literal"}`);
    token.append(whole);
    line.append(text.slice(from, found.index), token);
    from = found.index + whole.length;
  }
  line.append(text.slice(from));
  return line;
}
