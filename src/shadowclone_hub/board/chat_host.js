// The host in a chat: MCP Apps, which is JSON-RPC with the page that holds this one.

// Longer than the hub takes for any answer.
const CHAT_PATIENCE_MS = 75_000;
// Some chats never say which call the board is for.
const INPUT_PATIENCE_MS = 1500;

const chat = {
  /** @type {Map<unknown, (message: any) => void>} */
  awaited: new Map(),
  lastId: 0,
  /** @type {string[]} */
  deeds: [],
  /** @type {Look & {availableDisplayModes?: string[]}} */
  context: {},
  /** @type {HostEvents | undefined} */
  events: undefined,
};

/** @param {object} message */
function postToChat(message) {
  window.parent.postMessage({ jsonrpc: "2.0", ...message }, "*");
}

/** @param {string} method @param {object} params @returns {Promise<any>} */
function askChat(method, params) {
  const id = ++chat.lastId;
  return new Promise((resolve, reject) => {
    /** @param {any} message */
    const settle = ({ error, result }) => {
      clearTimeout(timer);
      chat.awaited.delete(id);
      error ? reject(error) : resolve(result);
    };
    const timer = setTimeout(settle, CHAT_PATIENCE_MS, { error: {} });
    chat.awaited.set(id, settle);
    postToChat({ id, method, params });
  });
}

/** For what a chat may not offer, and the board can do without. @type {typeof askChat} */
function tryChat(method, params) {
  return askChat(method, params).catch(() => null);
}

/** @param {Map<string, (params: any) => void>} handlers by method */
function listenToChat(handlers) {
  window.addEventListener("message", ({ source, data }) => {
    if (source !== window.parent || data?.jsonrpc !== "2.0") {
      return;
    }
    if (!data.method) {
      chat.awaited.get(data.id)?.(data);
      return;
    }
    const handler = handlers.get(data.method);
    handler?.(data.params ?? {});
    if (data.id !== undefined) {
      const isKnown = handler || data.method === "ping";
      const unknown = { error: { code: -32601, message: "Method not found" } };
      postToChat({ id: data.id, ...(isKnown ? { result: {} } : unknown) });
    }
  });
}

/** @param {Look} change */
function adoptChatContext(change) {
  Object.assign(chat.context, change);
  chat.events?.restyle(change);
}

/**
 * MCP Apps has no code for an HTTP status. A chat passes on at most its client's error, which may
 * hold the status or the body of the hub's answer.
 * @param {unknown} error
 * @returns {Silence}
 */
function silenceBehind(error) {
  const passedOn = JSON.stringify(error);
  if (/"status":423|error\\*": ?\\*"locked/.test(passedOn)) {
    return "locked";
  }
  return /"status":401|invalid_token/.test(passedOn) ? "signed_out" : "no_answer";
}

/** @type {Host} */
const host = {
  ownsWindow: false,

  async start(events) {
    chat.events = events;
    let hasInput = false;
    /** @param {{arguments?: Arguments}} input */
    const open = (input) => {
      hasInput = true;
      events.open(input.arguments ?? {});
    };
    /** @type {[string, (params: any) => void][]} */
    const handlers = [
      ["ui/notifications/tool-input", open],
      ["ui/notifications/host-context-changed", adoptChatContext],
      ["ui/resource-teardown", events.close],
    ];
    listenToChat(new Map(handlers));
    const greeting = await tryChat("ui/initialize", {
      appInfo: { name: "Shadowclone board", version: "1" },
      appCapabilities: { availableDisplayModes: ["inline", "fullscreen"] },
      protocolVersion: "2026-01-26",
    });
    if (!greeting) {
      const advice = "This chat did not start the board. Ask it to list your clones as text.";
      throw new Unreachable("no_answer", advice);
    }
    adoptChatContext(greeting.hostContext ?? {});
    postToChat({ method: "ui/notifications/initialized", params: {} });
    new ResizeObserver(() => {
      const height = Math.ceil(document.body.getBoundingClientRect().height);
      postToChat({ method: "ui/notifications/size-changed", params: { height } });
    }).observe(document.body);
    setTimeout(() => hasInput || open({}), INPUT_PATIENCE_MS);
  },

  callTool(name, args) {
    return askChat("tools/call", { name, arguments: args }).catch((error) => {
      throw new Unreachable(silenceBehind(error));
    });
  },

  async openLink(url) {
    const result = await tryChat("ui/open-link", { url });
    return Boolean(result) && !result.isError;
  },

  async askForRoom(wanted) {
    const mode = wanted ? "fullscreen" : "inline";
    const { displayMode, availableDisplayModes } = chat.context;
    if (displayMode !== mode && availableDisplayModes?.includes(mode)) {
      const granted = await tryChat("ui/request-display-mode", { mode });
      adoptChatContext(granted ? { displayMode: granted.mode } : {});
    }
  },

  // A chat keeps only the latest context, so each one holds the earlier deeds too.
  tellModel(deed) {
    chat.deeds.push(`- ${deed}`);
    const heading = "The user did this in the board. It is done, so do not repeat it:";
    const text = [heading, ...chat.deeds.slice(-20)].join("\n");
    tryChat("ui/update-model-context", { content: [{ type: "text", text }] });
  },
};
