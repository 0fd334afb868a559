// The two tools, which are all that the board can reach.

const NO_ANSWER = "no_answer";
// The sentences with which each notice ends.
const FOR_THE_MODEL = /(This repeats an earlier call|What a clone wrote).*/s;
// The tags that tell a model which words are data.
const DATA_TAG = /\s*<\/?data-[0-9a-f]{16}>/g;
const EARLIER_TRY = "An earlier tap had gone through, so this one did nothing more.";
const PICTURE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

class Refused extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }

  get mayHaveRun() {
    return this.code === NO_ANSWER || this.code === "unknown_outcome";
  }
}

/** @param {string} name @param {Arguments} args */
async function callTool(name, args) {
  const given = Object.fromEntries(Object.entries(args).filter(([, value]) => value !== undefined));
  const result = await host.callTool(name, given).catch(() => null);
  const data = /** @type {any} */ (result?.structuredContent);
  if (!data) {
    throw new Refused(
      NO_ANSWER,
      "The hub did not answer. If this lasts, check that its machine is awake, and run " +
        "`shadowclone-hub doctor` there.",
    );
  }
  if (data.error) {
    throw new Refused(data.error.code, data.error.message.replace(DATA_TAG, ""));
  }
  const image = result.content?.find((/** @type {any} */ part) => part.type === "image");
  const isPicture = PICTURE_TYPES.includes(image?.mimeType ?? "");
  return {
    ...data,
    picture: isPicture ? `data:${image?.mimeType};base64,${image?.data}` : undefined,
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

/** The ids of writes whose outcome is not known, by their arguments. @type {Map<string, string>} */
const openRequests = new Map();

/**
 * Until a write is known to have run or not, each try of it has the same id, so it runs once.
 * @param {Clone} clone
 * @param {string} operation
 * @param {Arguments} more
 * @returns {Promise<string>} what the node had to add, if anything
 */
async function writeTo(clone, operation, more = {}) {
  const args = { operation, id: clone.id, node: clone.node, ...more };
  // A stop, say, has no words to tell it from a later one. Once the clone has changed, it is new.
  const key = JSON.stringify([args, Object.keys(more).length === 0 && clone.updated_at]);
  const isRetry = openRequests.has(key);
  const requestId = openRequests.get(key) ?? `board-${randomHex(12)}`;
  openRequests.set(key, requestId);
  try {
    const written = await callTool("shadowclone_clone", { ...args, request_id: requestId });
    openRequests.delete(key);
    return isRetry && written.repeated
      ? EARLIER_TRY
      : written.notice.replace(FOR_THE_MODEL, "").replace(DATA_TAG, "").trim();
  } catch (error) {
    // That a retry was refused says nothing of the first try.
    if (error instanceof Refused && !error.mayHaveRun && !isRetry) {
      openRequests.delete(key);
    }
    throw error;
  }
}

/** @param {number} bytes */
function randomHex(bytes) {
  const random = crypto.getRandomValues(new Uint8Array(bytes));
  return Array.from(random, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
