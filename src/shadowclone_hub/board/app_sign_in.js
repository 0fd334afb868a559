// Signing in and out, as any OAuth client does: register, the consent page, and the code's trade.

const APP_RETURNS_TO = `${location.origin}/board`;
const APP_PENDING = "shadowclone-pending-sign-in";

/**
 * Registers anew each time, since the hub may have forgotten an earlier client. Each device is then
 * a client of its own, too, which the owner can revoke alone.
 * @param {Arguments} wanted what to show afterwards
 */
async function appGoToConsent(wanted) {
  const device = navigator.userAgent.match(/iPhone|iPad|Android|Macintosh|Windows/)?.[0];
  const answer = await appPost("/register", {
    client_name: device ? `Shadowclone board (${device})` : "Shadowclone board",
    redirect_uris: [APP_RETURNS_TO],
  });
  if (answer.status !== 201) {
    throw appRefusal(answer);
  }
  const clientId = answer.body.client_id;
  const pending = { clientId, verifier: appRandom(), state: appRandom(), wanted };
  sessionStorage.setItem(APP_PENDING, JSON.stringify(pending));
  const query = new URLSearchParams({
    response_type: "code",
    client_id: clientId,
    redirect_uri: APP_RETURNS_TO,
    code_challenge: await appDigest(pending.verifier),
    code_challenge_method: "S256",
    state: pending.state,
  });
  location.assign(`/authorize?${query}`);
}

/**
 * Trades the code with which the consent page sent the browser back, if this tab asked for it.
 * @param {URLSearchParams} query
 * @returns {Promise<Arguments>} what the owner wanted to see
 */
async function appFinishSignIn(query) {
  const pending = JSON.parse(sessionStorage.getItem(APP_PENDING) ?? "null");
  if (!pending || pending.state !== query.get("state")) {
    throw new Error("That sign-in did not begin in this tab, or is over.");
  }
  const code = query.get("code");
  if (!code) {
    throw new Error("The sign-in was denied.");
  }
  // First, so that no reload sends the code a second time.
  sessionStorage.removeItem(APP_PENDING);
  const form = new URLSearchParams({
    grant_type: "authorization_code",
    client_id: pending.clientId,
    code,
    code_verifier: pending.verifier,
  });
  const answer = await appPost("/token", form);
  if (answer.status !== 200) {
    throw appRefusal(answer);
  }
  const replaced = await appStore(() => appGrantFrom(pending.clientId, answer));
  if (replaced) {
    appRevoke(replaced);
  }
  return pending.wanted;
}

/** @param {AppGrant} grant @returns {Promise<boolean>} whether the hub has ended it */
function appRevoke({ clientId, refresh }) {
  const form = new URLSearchParams({ client_id: clientId, token: refresh[0] ?? "" });
  return appPost("/revoke", form).then(
    (answer) => answer.status === 200,
    () => false,
  );
}
