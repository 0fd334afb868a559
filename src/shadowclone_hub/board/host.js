// The MCP Apps protocol: JSON-RPC with the chat that holds this page.

// Longer than the hub takes for any answer.
const HOST_PATIENCE_MS = 75_000;

/** @type {Map<unknown, (message: any) => void>} */
const awaitedAnswers = new Map();
let lastRequestId = 0;

/** @param {object} message */
function postToHost(message) {
  window.parent.postMessage({ jsonrpc: "2.0", ...message }, "*");
}

/** @param {string} method @param {object} params @returns {Promise<any>} */
function askHost(method, params) {
  const id = ++lastRequestId;
  return new Promise((resolve, reject) => {
    /** @param {any} message */
    const settle = (message) => {
      clearTimeout(timer);
      awaitedAnswers.delete(id);
      message.error ? reject(new Error(message.error.message)) : resolve(message.result);
    };
    const timer = setTimeout(settle, HOST_PATIENCE_MS, { error: { message: "no answer" } });
    awaitedAnswers.set(id, settle);
    postToHost({ id, method, params });
  });
}

/** For what a host may not offer, and the board can do without. @type {typeof askHost} */
function tryHost(method, params) {
  return askHost(method, params).catch(() => null);
}

/**
 * @param {Map<string, (params: any) => void>} handlers by method
 * @returns {Promise<HostContext>}
 */
async function connectToHost(handlers) {
  window.addEventListener("message", ({ source, data }) => {
    if (source !== window.parent || data?.jsonrpc !== "2.0") {
      return;
    }
    if (!data.method) {
      awaitedAnswers.get(data.id)?.(data);
      return;
    }
    const handler = handlers.get(data.method);
    handler?.(data.params ?? {});
    if (data.id !== undefined) {
      const unknown = { error: { code: -32601, message: "Method not found" } };
      postToHost({
        id: data.id,
        ...(handler || data.method === "ping" ? { result: {} } : unknown),
      });
    }
  });
  const { hostContext } = await askHost("ui/initialize", {
    appInfo: { name: "Shadowclone board", version: "1" },
    appCapabilities: { availableDisplayModes: ["inline", "fullscreen"] },
    protocolVersion: "2026-01-26",
  });
  postToHost({ method: "ui/notifications/initialized", params: {} });
  new ResizeObserver(() => {
    const height = Math.ceil(document.body.getBoundingClientRect().height);
    postToHost({ method: "ui/notifications/size-changed", params: { height } });
  }).observe(document.body);
  return hostContext ?? {};
}

/** @type {string[]} */
const ownersDeeds = [];

/**
 * A host keeps only the latest context, so each one holds the earlier deeds too.
 * @param {string} deed ids and the board's own words, never a clone's
 */
function tellModel(deed) {
  ownersDeeds.push(`- ${deed}`);
  const heading = "The user did this in the board. It is done, so do not repeat it:";
  const text = [heading, ...ownersDeeds.slice(-20)].join("\n");
  tryHost("ui/update-model-context", { content: [{ type: "text", text }] });
}
