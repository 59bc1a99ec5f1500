// Names in real traffic that nearly match the policy's own. A person decides what they mean.

import { ask, change, may } from "../api.js";
import { h } from "../dom.js";
import { count, percent, t } from "../i18n.js";
import { icon } from "../icons.js";
import {
  ago,
  badge,
  dialog,
  empty,
  field,
  heading,
  notice,
  redraw,
  table,
  toast,
} from "../parts.js";
import { nextVersion, readOnlyNotice } from "../review.js";
import { spelled } from "../values.js";

export default async function aliases() {
  const [{ candidates }, status] = await Promise.all([
    ask("alias_candidates"),
    ask("config_status"),
  ]);
  const canWrite = status.writable && may("approve_alias");
  const columns = [
    t("Sent, and might mean"),
    t("Kind"),
    t("Likeness"),
    t("Times seen"),
    t("Examples"),
    "",
  ];
  const example = (id) => h("a", { href: `#/decisions/${id}` }, h("code", id.slice(0, 6)));
  const cells = (each) => [
    pair(each),
    badge("plain", each.kind === "tool" ? t("Tool") : t("Claim")),
    percent(Number(each.similarity)),
    [count(each.count), h("small.clip.faint", ago(each.last_seen))],
    h(".row", each.decision_ids.map(example)),
    canWrite && h("button.small", { onclick: () => confirm(each, status) }, t("Accept…")),
  ];
  const none = t(
    "When a call or a claim nearly matches a name in the policy, it is suggested here.",
  );
  return [
    heading(
      t("Aliases"),
      t("Near misses in recent traffic. None takes effect until you accept it."),
    ),
    readOnlyNotice(status),
    candidates.length
      ? [caution(), h(".card.flush", table(columns, candidates.map(cells)))]
      : h(".card", empty("aliases", t("No suggestions"), none)),
  ];
}

const pair = ({ alias, target }) =>
  h(".row.pair", h("code", spelled(alias)), icon("arrow"), h("code", h("b", target)));

const caution = () =>
  notice(
    "info",
    t(
      "Names that look alike may mean opposite things, and an agent chooses the tool names that it sends.",
    ),
  );

function confirm(candidate, status) {
  const version = h("input", { required: true, value: nextVersion(status.version) });
  const content = [pair(candidate), caution(), field(t("New version"), version)];
  dialog(t("Accept this alias?"), content, t("Accept"), async () => {
    const applied = await change("approve_alias", {
      aliases: { [candidate.alias]: candidate.target },
      kind: candidate.kind,
      new_version: version.value.trim(),
      base: status.revision,
    });
    toast(t("The policy is now {version}.", { version: applied.version }));
    redraw();
  });
}
