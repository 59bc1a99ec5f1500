// The frame around the pages, and which page the address asks for.

import { ask, follow, may, me, resume, signOut } from "./api.js";
import { fill, h } from "./dom.js";
import { count, language, t } from "./i18n.js";
import { icon } from "./icons.js";
import aliases from "./pages/aliases.js";
import approvals from "./pages/approvals.js";
import decision from "./pages/decision.js";
import decisions from "./pages/decisions.js";
import history from "./pages/history.js";
import overview from "./pages/overview.js";
import policy from "./pages/policy.js";
import sessions from "./pages/sessions.js";
import signInPage from "./pages/sign-in.js";
import { empty, every, failure, redraw, working } from "./parts.js";
import { brand, preferences } from "./preferences.js";

const POLL_MS = 10_000;

const pages = () => [
  { name: "overview", title: t("Overview"), needs: "overview", draw: overview },
  { name: "decisions", title: t("Decisions"), needs: "search", draw: decisions, drawOne: decision },
  { name: "approvals", title: t("Approvals"), needs: "list_approvals", draw: approvals },
  { name: "sessions", title: t("Sessions and budgets"), needs: "sessions", draw: sessions },
  { name: "policy", title: t("Policy"), needs: "config_text", draw: policy },
  { name: "history", title: t("History"), needs: "config_history", draw: history },
  { name: "aliases", title: t("Aliases"), needs: "alias_candidates", draw: aliases },
];

let visit = new AbortController();
let waiting = 0;

async function draw() {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  const app = document.getElementById("app");
  document.documentElement.lang = language;
  document.querySelector("dialog")?.close();
  if (!me) {
    document.title = "Sealguard";
    fill(app, signInPage()).querySelector("input").focus();
    return;
  }
  const [, name, id, query] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)/);
  const allowed = pages().filter((page) => may(page.needs));
  const page = name ? allowed.find((each) => each.name === name) : allowed[0];
  const main = h("main", { tabindex: -1, "aria-busy": "true" });
  fill(app, h(".shell", sidebar(allowed, page, main), main));
  app.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
  document.title = page ? `${page.title} · Sealguard` : "Sealguard";
  countWaiting().catch(() => {});
  every(POLL_MS, signal, countWaiting);
  try {
    const drawPage = page ? (id && page.drawOne) || page.draw : notFound;
    fill(main, await drawPage({ id, query: new URLSearchParams(query), signal }));
  } catch (error) {
    fill(main, failure(error), h(".row", h("button", { onclick: redraw }, t("Try again"))));
  }
  main.ariaBusy = "false";
  if (document.activeElement === document.body) main.focus({ preventScroll: true });
}

const notFound = () =>
  empty(
    "info",
    t("Nothing here"),
    t("There is no such page, or your token's roles don't reach it."),
  );

function sidebar(allowed, current, main) {
  const item = (page) =>
    h(
      "a",
      { href: `#/${page.name}`, "aria-current": page === current && "page" },
      icon(page.name),
      page.title,
      page.name === "approvals" && h("span.waiting", waiting > 0 && count(waiting)),
    );
  const leave = { onclick: working(signOut), "aria-label": t("Sign out"), title: t("Sign out") };
  return h(
    "aside.sidebar",
    h("button.skip", { onclick: () => main.focus() }, t("Skip to the page")),
    brand(),
    h("nav", allowed.map(item)),
    h(
      "footer",
      preferences(),
      h(
        ".me",
        h(
          "div",
          h("b.clip", me.name),
          h("small.clip", [...me.roles, ...me.business_roles].join(", ")),
        ),
        h("button.quiet", leave, icon("leave")),
      ),
    ),
  );
}

async function countWaiting() {
  if (!me || !may("list_approvals")) return;
  waiting = (await ask("list_approvals", { status: "pending" })).approvals.length;
  const shown = document.querySelector("nav .waiting");
  if (shown) fill(shown, waiting > 0 && count(waiting));
}

addEventListener("redraw", draw);
addEventListener("hashchange", draw);
addEventListener("storage", follow);
addEventListener("answered", () => countWaiting().catch(() => {}));
resume();
