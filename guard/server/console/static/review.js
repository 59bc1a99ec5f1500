// What the pages that change a policy share: changes, diffs, and why a change can't be made.

import { ask, may } from "./api.js";
import { h } from "./dom.js";
import { isCollection, stringify } from "./exact.js";
import { t } from "./i18n.js";
import { badge, notice, redraw, working } from "./parts.js";
import { inline } from "./values.js";
import * as words from "./words.js";

const RISK_TONES = { high: "deny", medium: "step_up", low: "plain" };
const LINE_TONES = { "+": "allow", "-": "deny", "@": "plain" };

export function changeItem(change, control) {
  const side = (tone, sign, value, other) => {
    const lines = differing(value, other);
    return (
      lines.length > 0 && h(".value", { "data-tone": tone, "data-sign": sign }, h("div", lines))
    );
  };
  return h(
    "li",
    h(
      ".row",
      badge(RISK_TONES[change.risk], words.risk(change.risk)),
      h("b", words.changeKind(change.kind)),
      h(".row.end", control),
    ),
    h("p", change.where),
    change.kind !== "added" && side("deny", "−", change.before, change.after),
    change.kind !== "removed" && side("allow", "+", change.after, change.before),
    h("small.faint", t(change.why)),
  );
}

/** Of a mapping, only the keys that `other` doesn't have alike. */
function differing(value, other) {
  if (!isCollection(value) || Array.isArray(value) || !Object.keys(value).length)
    return [inline(value)];
  const theirs = new Map(isCollection(other) ? Object.entries(other) : []);
  const own = Object.entries(value).filter(
    ([key, each]) => !theirs.has(key) || stringify(each) !== stringify(theirs.get(key)),
  );
  return own.map(([key, each]) => h("p", h("code.faint", `${key}: `), inline(each)));
}

export function diffView(diff) {
  const line = (text) => h("div", { "data-tone": LINE_TONES[text[0]] }, text);
  const lines = diff
    .trimEnd()
    .split("\n")
    .slice(diff.startsWith("---") ? 2 : 0);
  return (
    diff &&
    h(
      "details",
      h("summary", t("Line by line")),
      h("pre.listing", { tabindex: 0 }, lines.map(line)),
    )
  );
}

/** For an edit made outside the console, which a server that doesn't watch has not seen. */
export function reloadButton({ path, watching, writable }) {
  const onclick = working(async () => {
    await ask("config_reload");
    redraw();
  });
  const isOfUse = path && !watching && writable && may("config_reload");
  return isOfUse && h("button", { onclick }, t("Reload the file"));
}

export function refusalNotice({ last_error: error }) {
  return (
    error &&
    notice(
      "deny",
      h("b", t("The latest policy was refused. The last good one stays in force.")),
      h("code.lines", error.message),
    )
  );
}

export function readOnlyNotice(status) {
  if (!may("approve_draft"))
    return notice(
      "info",
      t("You can look and try things out. Changing the policy needs the admin role."),
    );
  if (status.provider)
    return notice("info", t("The policy comes from a provider, and is changed there."));
  return (
    !status.writable &&
    notice("info", t("With several workers, changing the policy needs --watch-config."))
  );
}

export function nextVersion(version) {
  const [, stem, number] = version.match(/^(?!sha256:)(.*?)(\d+)$/) ?? [];
  return number ? stem + String(BigInt(number) + 1n).padStart(number.length, "0") : "";
}
