// The language in use. A text is written in English where it is shown, and looked up in zh.js.

import zh from "./zh.js";

const CHINESE = new Map(Object.entries(zh));
const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];

export let language =
  localStorage.getItem("language") ?? (navigator.language.startsWith("zh") ? "zh-CN" : "en");

export function switchLanguage() {
  language = language === "en" ? "zh-CN" : "en";
  localStorage.setItem("language", language);
  dispatchEvent(new Event("redraw"));
}

/** The text in the user's language, with each `{name}` filled in from `values`. */
export function t(text, values = {}) {
  const said = (language !== "en" && CHINESE.get(text)) || text;
  return said.replace(/\{(\w+)\}/g, (whole, name) => values[name] ?? whole);
}

export const count = (number) => number.toLocaleString(language);

export const percent = (share) =>
  share.toLocaleString(language, { style: "percent", maximumFractionDigits: 1 });

export const date = (moment, parts = { dateStyle: "medium", timeStyle: "medium" }) =>
  new Date(moment).toLocaleString(language, { hourCycle: "h23", ...parts });

export function fromNow(moment) {
  const seconds = (new Date(moment) - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? ["second", 1];
  const words = new Intl.RelativeTimeFormat(language, { numeric: "auto" });
  return words.format(Math.round(seconds / size), unit);
}
