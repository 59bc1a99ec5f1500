// Elements are made here and nowhere else. A string is always text, and never markup.

// Controls, format and direction marks, fillers, private use, every space but the plain one, and
// accents piled high enough to paint over other text.
export const UNSEEN =
  /((?![ \n\t])[\p{Cc}\p{Cf}\p{Z}\p{Co}\p{Cs}\p{DI}\u2800]|\p{M}(?<=\p{M}{5}))/u;
const SVG = "http://www.w3.org/2000/svg";

/** `h("a.button", {href, onclick}, ...children)`. The attributes may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag || "div"), classes, rest);
}

export function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS(SVG, tag), classes, rest);
}

/** Replace an element's children. Lists are flattened, and null and false are left out. */
export function fill(element, ...children) {
  const fragment = new DocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) fragment.append(child);
    else if (child || child === 0) revealed(String(child)).forEach((part) => fragment.append(part));
  }
  element.replaceChildren(fragment);
  return element;
}

function build(element, classes, rest) {
  if (classes.length) element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, rest);
}

/** Each character that would hide, or reorder its neighbours, gives way to its code point. */
function revealed(text) {
  return text.split(UNSEEN).map((part, at) => {
    if (at % 2 === 0) return part;
    return h("span.unseen", `U+${part.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`);
  });
}
