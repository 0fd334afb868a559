// Refreshing the app's tokens. The hub ends a grant whose refresh token comes a second time, so:
//
// - A tab stores that it is sending a token before it does, which also takes the turn. A turn ends
//   by the clock, so a tab that is closed or frozen holds up the others only so long.
// - It sends a salt along, and stores the token that will follow from it. If no answer is stored,
//   whoever has the next turn tries that one. Only if the hub does not know it did the first never
//   arrive, and may be sent again.

const APP_SENDS_WITHIN_MS = 2000;
const APP_REFRESH_PATIENCE_MS = 8000;
// Those two, and the time for which the hub may wait for its database.
const APP_TURN_MS = 15_000;
const APP_LOOK_AGAIN_MS = 100;

/**
 * @param {string} refused the access token that the hub no longer takes
 * @returns {Promise<AppGrant | null>} the grant with another one, or null if it has ended
 */
async function appRenew(refused) {
  for (;;) {
    const grant = await appStore();
    if (grant?.access !== refused) {
      return grant;
    }
    const left = grant.turnEndsAt - Date.now();
    // More than a whole turn is left only if the clock was set back.
    await (left > 0 && left <= APP_TURN_MS ? appSleep(APP_LOOK_AGAIN_MS) : appTakeTurn(grant));
  }
}

/** Sends the newest refresh token, unless another tab is quicker. @param {AppGrant} grant */
async function appTakeTurn(grant) {
  const token = grant.refresh.at(-1) ?? "";
  const salt = appRandom();
  const successor = `sch_${await appDigest(`${token}.${salt}`)}`;
  const began = Date.now();
  const turn = {
    ...grant,
    refresh: [...grant.refresh, successor],
    turnEndsAt: began + APP_TURN_MS,
  };
  if (!(await appSwap(grant, turn))) {
    return;
  }
  if (Date.now() - began > APP_SENDS_WITHIN_MS) {
    // This tab was held up, and its token might arrive in another's turn.
    await appSwap(turn, grant);
    return;
  }
  const form = new URLSearchParams({
    grant_type: "refresh_token",
    client_id: grant.clientId,
    refresh_token: token,
    refresh_salt: salt,
  });
  const answer = await appPost("/token", form, { patienceMs: APP_REFRESH_PATIENCE_MS, once: true });
  if (answer.status === 200) {
    await appSwap(turn, appGrantFrom(grant.clientId, answer));
  } else if (["invalid_grant", "invalid_client"].includes(answer.body?.error)) {
    const earlier = grant.refresh.slice(0, -1);
    await appSwap(turn, earlier.length ? { ...grant, refresh: earlier, turnEndsAt: 0 } : null);
  } else {
    throw appRefusal(answer);
  }
}

/** @param {string} clientId @param {AppAnswer} answer of /token @returns {AppGrant} */
function appGrantFrom(clientId, { body }) {
  return { clientId, access: body.access_token, refresh: [body.refresh_token], turnEndsAt: 0 };
}

function appRandom() {
  return appBase64Url(crypto.getRandomValues(new Uint8Array(32)));
}

/** @param {string} text */
async function appDigest(text) {
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(text));
  return appBase64Url(new Uint8Array(digest));
}

/** @param {Uint8Array} bytes */
function appBase64Url(bytes) {
  const base64 = btoa(String.fromCharCode(...bytes));
  return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}
