import { signIn } from "../api.js";
import { h } from "../dom.js";
import { t } from "../i18n.js";
import { field, working } from "../parts.js";
import { brand, preferences } from "../preferences.js";

export default function signInPage() {
  const token = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const problem = h("div");
  const onsubmit = working(async () => {
    await signIn(token.value).catch((error) => {
      throw error.code === "unauthenticated" ? new Error(t("That token is not known.")) : error;
    });
  }, problem);
  return h(
    "main.sign-in",
    h(
      "form.card.stack",
      { onsubmit },
      brand(),
      h(
        "div",
        h("h1", t("Sign in to the console")),
        h("p.faint", t("See what your agents asked to do, and decide what they may.")),
      ),
      field(
        t("Token"),
        token,
        t("Use the host token that guard serve printed, or your own from its --tokens file."),
      ),
      problem,
      h("button.primary", t("Sign in")),
    ),
    preferences(),
  );
}
