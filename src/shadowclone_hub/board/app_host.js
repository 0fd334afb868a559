// The host at /board: the whole window, and an OAuth client of the hub that served it.

const APP_WELCOME =
  "Sign in to see your clones. You need a pairing code, from `shadowclone-hub pair` on the hub's " +
  "machine.";
const APP_FAREWELL = "shadowclone-farewell";

const appState = {
  /** What the address asked to see. @type {Arguments} */
  wanted: {},
  whySignedOut: APP_WELCOME,
  isLeaving: false,
  /** @type {HostEvents | undefined} */
  events: undefined,
};

/** @param {string} name @param {Arguments} args @param {AppGrant | null} grant */
async function appCall(name, args, grant) {
  if (!grant) {
    throw new Unreachable("signed_out", appState.whySignedOut);
  }
  appState.whySignedOut = SILENCES.signed_out;
  const params = { name, arguments: args };
  const message = { jsonrpc: "2.0", id: 1, method: "tools/call", params };
  const answer = await appPost("/mcp", message, { token: grant.access });
  // As by a lock or a revocation that came while it ran.
  if (answer.wasCutShort && name === "shadowclone_clone") {
    throw new Unreachable("no_answer", answer.body.error_description);
  }
  return answer;
}

/** Reads the address, and leaves nothing of it for a reload or a bookmark. */
async function appArrive() {
  const query = new URLSearchParams(location.search);
  if (location.search) {
    history.replaceState(null, "", "/board");
  }
  if (query.has("state")) {
    appState.wanted = await appFinishSignIn(query).catch((error) => {
      appState.whySignedOut = `${error.message} ${APP_WELCOME}`;
      return {};
    });
  } else if (query.get("clone")) {
    appState.wanted = { operation: "get", id: query.get("clone"), node: query.get("node") };
  }
}

/** @type {Host} */
const host = {
  ownsWindow: true,

  async start(events) {
    appState.events = events;
    if (!isSecureContext) {
      throw new Unreachable("turned_away", "The board needs an https address. Open the hub's.");
    }
    await appStore().catch(() => {
      const advice = "This browser does not let the board store its sign-in. Allow site data.";
      throw new Unreachable("turned_away", advice);
    });
    appState.whySignedOut = sessionStorage.getItem(APP_FAREWELL) ?? APP_WELCOME;
    sessionStorage.removeItem(APP_FAREWELL);
    // Back may bring a page from before a sign-in or a sign-out.
    addEventListener("pageshow", (event) => event.persisted && location.reload());
    await appArrive();
    events.open(appState.wanted);
  },

  async callTool(name, args) {
    const grant = await appStore();
    let answer = await appCall(name, args, grant);
    if (grant && answer.status === 401) {
      answer = await appCall(name, args, await appRenew(grant.access));
    }
    if (answer.status !== 200 || !answer.body?.result) {
      throw appRefusal(answer);
    }
    return answer.body.result;
  },

  async openLink(url) {
    const opened = window.open(url, "_blank");
    if (opened) {
      opened.opener = null;
    }
    return Boolean(opened);
  },

  async signIn() {
    if (appState.isLeaving) {
      return;
    }
    appState.isLeaving = true;
    try {
      await appGoToConsent(appState.wanted);
    } catch (error) {
      appState.whySignedOut = /** @type {Error} */ (error).message;
      appState.events?.open(appState.wanted); // which shows those words
    } finally {
      appState.isLeaving = false;
    }
  },

  async signOut() {
    const grant = await appStore(() => null);
    const hasEnded = !grant || (await appRevoke(grant));
    const untold =
      "This browser has forgotten its sign-in, but the hub could not be told. To end that there, " +
      `run \`shadowclone-hub clients revoke ${grant?.clientId}\`.`;
    sessionStorage.setItem(APP_FAREWELL, hasEnded ? "You have signed out." : untold);
    // Afresh, so that nothing of the clones stays.
    history.replaceState(null, "", "/board");
    location.reload();
  },
};
