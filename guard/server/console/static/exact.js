// JSON that keeps each number's digits. A double would show 9007199254740993 as ...992.

export class Exact {
  constructor(digits) {
    this.digits = digits;
  }

  toString() {
    return this.digits;
  }
}

const STRING_OR_NUMBER = /("[^"\\]*(?:\\.[^"\\]*)*")|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?/g;
// Unguessable, so that no data can pass for a number.
const MARK = crypto.getRandomValues(new Uint32Array(4)).join("-");

export function parse(text) {
  const marked = text.replace(STRING_OR_NUMBER, (token, string) =>
    string || String(Number(token)) === token ? token : `{"${MARK}":"${token}"}`,
  );
  return JSON.parse(marked, (_, value) => (value?.[MARK] ? new Exact(value[MARK]) : value));
}

export function stringify(value, indent) {
  const marking = (_, each) => (each instanceof Exact ? MARK + each.digits : each);
  return JSON.stringify(value, marking, indent).replace(new RegExp(`"${MARK}([^"]*)"`, "g"), "$1");
}

export const isCollection = (value) =>
  value !== null && typeof value === "object" && !(value instanceof Exact);
