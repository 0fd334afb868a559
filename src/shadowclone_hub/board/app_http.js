// The app's requests to the hub that served it.

// Longer than the hub takes for any answer.
const APP_PATIENCE_MS = 70_000;
const APP_PROBE_AFTER_MS = 4000;
const APP_PROBE_PATIENCE_MS = 6000;

/** @typedef {{status: number, body: any, wasCutShort: boolean}} AppAnswer */

/**
 * @param {string} path
 * @param {URLSearchParams | object} content a form, or JSON
 * @param {{token?: string, patienceMs?: number, once?: boolean}} [options]
 * @returns {Promise<AppAnswer>} it rejects with `Unreachable` if no whole answer of the hub's comes
 */
async function appPost(path, content, { token, patienceMs = APP_PATIENCE_MS, once } = {}) {
  const isForm = content instanceof URLSearchParams;
  const call = new AbortController();
  const timer = setTimeout(() => call.abort(), patienceMs);
  appAbortIfHubHangs(call);
  try {
    const response = await fetch(path, {
      method: "POST",
      headers: {
        ...(isForm ? {} : { "Content-Type": "application/json" }),
        ...(token ? { Authorization: `Bearer ${token}` } : {}),
      },
      body: isForm ? content : JSON.stringify(content),
      // Under the page's own policy, some browsers send `Origin: null`, which the hub refuses.
      referrerPolicy: "same-origin",
      // If a connection that it has used before breaks, a browser sends the request again by itself.
      // It keeps other connections for requests without credentials, so such a one gets a new one.
      credentials: once ? "omit" : "same-origin",
      redirect: "error",
      signal: call.signal,
    });
    const wasCutShort = response.headers.has("Shadowclone-Call");
    return { status: response.status, body: await response.json(), wasCutShort };
  } catch {
    throw new Unreachable("no_answer", navigator.onLine ? undefined : "This device is offline.");
  } finally {
    clearTimeout(timer);
    call.abort();
  }
}

/**
 * A call may rightly take a minute. A hub that is well still answers another request at once.
 * @param {AbortController} call
 */
async function appAbortIfHubHangs(call) {
  await appSleep(APP_PROBE_AFTER_MS);
  while (!call.signal.aborted) {
    const signal = AbortSignal.timeout(APP_PROBE_PATIENCE_MS);
    await fetch("/whoami", { signal }).then(
      (response) => response.text().catch(() => ""),
      () => call.abort(),
    );
    await appSleep(APP_PROBE_AFTER_MS);
  }
}

/** Says why the hub gave no result, in its own words if it turned the request away. */
function appRefusal(/** @type {AppAnswer} */ { status, body }) {
  if (status === 423) {
    return new Unreachable("locked");
  }
  const why = status >= 400 && status < 500 ? "turned_away" : "no_answer";
  return new Unreachable(why, body?.error_description);
}

/** @param {number} ms */
function appSleep(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}
