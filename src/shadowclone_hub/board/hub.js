// The two tools, which are all that the board can reach.

// The tags that tell a model which words are data.
const DATA_TAG = /\s*<\/?data-[0-9a-f]{16}>/g;
const PICTURE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

class Refused extends Error {
  /** @param {{code: string, message: string, confirm: string | null, risk?: string}} error */
  constructor({ code, message, confirm, risk }) {
    super(message.replace(DATA_TAG, ""));
    this.code = code;
    this.confirm = confirm;
    this.risk = (risk ?? message).replace(DATA_TAG, "").trim();
  }
}

/** @param {unknown} error of a write */
function mayHaveRun(error) {
  return error instanceof Refused
    ? error.code === "unknown_outcome"
    : !(error instanceof Unreachable) || error.why === "no_answer";
}

/** @param {string} name @param {Arguments} args */
async function callTool(name, args) {
  const given = Object.fromEntries(Object.entries(args).filter(([, value]) => value !== undefined));
  const result = await host.callTool(name, given);
  const data = /** @type {any} */ (result?.structuredContent);
  if (!data) {
    throw new Unreachable("no_answer");
  }
  if (data.error) {
    throw new Refused(data.error);
  }
  const image = result.content?.find((part) => PICTURE_TYPES.includes(part.mimeType ?? ""));
  return {
    ...data,
    remark: data.remark?.replace(DATA_TAG, ""),
    picture: image && `data:${image.mimeType};base64,${image.data}`,
  };
}

/** @param {Arguments} args @returns {Promise<Listing>} */
function listClones(args) {
  return callTool("shadowclone_sessions", { ...args, operation: "list" });
}

/** @param {Arguments} args @returns {Promise<Detail>} */
function getClone(args) {
  return callTool("shadowclone_sessions", { ...args, operation: "get" });
}

/** All sessions, or with an `id` that one. @param {Arguments} args @returns {Promise<Desk>} */
function readDesk(args) {
  return callTool("shadowclone_sessions", { ...args, operation: args.id ? "get" : "sessions" });
}

/**
 * Until a write is known to have run or not, each try of it has the same id, so it runs once.
 * @param {Arguments} args
 * @param {string} [occasion] what tells it from a later write with the same arguments
 * @returns {Promise<Written>}
 */
async function write(args, occasion) {
  const key = JSON.stringify([{ ...args, confirm: undefined, data: undefined }, occasion]);
  const isRetry = state.openRequests.has(key);
  const requestId = state.openRequests.get(key) ?? `board-${randomHex(12)}`;
  state.openRequests.set(key, requestId);
  keepPlace();
  try {
    const written = await callTool("shadowclone_clone", { ...args, request_id: requestId });
    state.openRequests.delete(key);
    return written;
  } catch (error) {
    // That a retry was refused says nothing of the first try.
    if (!mayHaveRun(error) && !isRetry) {
      state.openRequests.delete(key);
    }
    throw error;
  }
}

/** @param {number} bytes */
function randomHex(bytes) {
  const random = crypto.getRandomValues(new Uint8Array(bytes));
  return Array.from(random, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
