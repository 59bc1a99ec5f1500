// Requests to the server, and who is signed in.

import { parse, stringify } from "./exact.js";
import { t } from "./i18n.js";

export let me = null;
// This tab's own copy, so that it never acts as somebody who has since signed in from another.
let csrf = "";

export const may = (name) => me.may.includes(name);

/** Rejects with an error that has the server's `code`, and its `problems` if there are any. */
export async function ask(name, body = {}) {
  const headers = { "Content-Type": "application/json", "X-CSRF-Token": csrf };
  let answer;
  try {
    const response = await fetch(`api/${name}`, { method: "POST", headers, body: stringify(body) });
    answer = parse(await response.text());
  } catch {
    throw new Error(t("The server can't be reached."));
  }
  if (!answer.error) return answer;
  if (answer.error.code === "unauthenticated" && me) setMe(null);
  throw Object.assign(new Error(), answer.error);
}

/** A change of policy. The host's token names no person, so the history is told that it was used. */
export const change = (name, body) => ask(name, me.vouches ? { ...body, approver: me.name } : body);

export async function resume() {
  csrf = localStorage.getItem("csrf") ?? "";
  setMe(csrf ? await ask("me").catch(() => null) : null);
}

export async function signIn(token) {
  ({ csrf } = await ask("sign_in", { token }));
  localStorage.setItem("csrf", csrf);
  setMe(await ask("me"));
}

export async function signOut() {
  await ask("sign_out").catch((error) => {
    if (error.code !== "unauthenticated") throw error;
  });
  localStorage.removeItem("csrf");
  sessionStorage.clear();
  setMe(null);
}

/** Another tab has signed in or out. A sign-out leaves nothing behind in this one either. */
export function follow({ key, newValue }) {
  if (key !== "csrf") return;
  if (newValue === null) sessionStorage.clear();
  setMe(null);
  resume();
}

function setMe(principal) {
  me = principal;
  dispatchEvent(new Event("redraw"));
}
