// The name of the product, and the switches for language and theme, which sign-in shows too.

import { h } from "./dom.js";
import { language, switchLanguage, t } from "./i18n.js";
import { icon } from "./icons.js";

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";

function switchTheme() {
  const ofSystem = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const chosen = (root.dataset.theme || ofSystem) === "dark" ? "light" : "dark";
  root.dataset.theme = chosen === ofSystem ? "" : chosen;
  localStorage.setItem("theme", root.dataset.theme);
}

export const brand = () => h(".brand", h("img", { src: "mark.svg", alt: "" }), "Sealguard");

export function preferences() {
  const [lang, name] = language === "en" ? ["zh-CN", "中文"] : ["en", "English"];
  const theme = {
    onclick: switchTheme,
    "aria-label": t("Light or dark"),
    title: t("Light or dark"),
  };
  return h(
    ".preferences",
    h("button.quiet", { lang, onclick: switchLanguage }, icon("language"), name),
    h("button.quiet", theme, icon("theme")),
  );
}
