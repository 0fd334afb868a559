// What the board knows, and how it keeps that fresh.

// Progress ends no wait, so this is also how old the progress can be.
const WAIT_SECONDS = 10;
const IDLE_POLL_MS = 15_000;
const BUSY_POLL_MS = 1000;
// A clone takes a moment to act on a write.
const AFTER_WRITE_MS = 5000;
// Where a host keeps copies of the board from hearing each other, this ends the older ones.
const UNTOUCHED_MS = 5 * 60_000;
const MOST_WATCHED = 4;
const FILTERS = ["node", "repository", "state", "search"];

const state = {
  /** The way back, and last the present screen. @type {Place[]} */
  trail: [],
  /** @type {Look} */
  host: {},
  /** What `get` last said of the clones on a list, by id. @type {Map<string, Clone>} */
  details: new Map(),
  /** Words that were typed but not sent, by clone or question. @type {Map<string, string>} */
  drafts: new Map(),
  /** @type {Map<string, Photo[]>} */
  photos: new Map(),
  /** Why the screen may be out of date. */
  trouble: "",
  /** How the last tap ended. @type {{id: string, at: string, text: string, failed: boolean} | null} */
  outcome: null,
  /** The action that runs, and the one that waits for a second tap. */
  running: "",
  confirming: "",
  /** Until then no tap acts, since what is under the finger has just changed. */
  settledAt: 0,
  expanded: false,
  visible: false,
  paused: false,
  closed: false,
  touchedAt: Date.now(),
  wroteAt: 0,
};

function here() {
  return state.trail.at(-1);
}

/** @param {Clone} clone */
function isBusy(clone) {
  return clone.state === "queued" || clone.state === "working";
}

/** @param {Clone} clone */
function hasEnded(clone) {
  return !isBusy(clone) && clone.state !== "waiting";
}

/**
 * Whether a write can work now. None can while the clone's node is offline.
 * @param {Clone} clone
 * @param {string} operation
 */
function allows(clone, operation) {
  return !clone.stale && clone.actions.includes(operation);
}

/** @param {Place | undefined} place @returns {Clone[]} */
function clonesOf(place) {
  if (place?.name === "board" || place?.name === "race") {
    return place.listing?.clones ?? [];
  }
  return place?.clone ? [place.clone] : [];
}

/** @param {Arguments} filter @param {number} pages @param {number} wait */
async function readListing(filter, pages, wait) {
  const listing = await listClones({ ...filter, wait: wait || undefined });
  for (let page = 1; page < pages && listing.cursor; page++) {
    const more = await listClones({ ...filter, cursor: listing.cursor });
    const known = new Set(listing.clones.map((clone) => clone.id));
    listing.clones.push(...more.clones.filter((clone) => !known.has(clone.id)));
    listing.cursor = more.cursor;
  }
  return listing;
}

/** A list has no progress and no check, so ask for them. @param {BoardScreen | RaceScreen} place */
async function readDetails(place) {
  const wanted = clonesOf(place).filter((clone) =>
    place.name === "race"
      ? isBusy(clone) || state.details.get(clone.id)?.updated_at !== clone.updated_at
      : clone.state === "working",
  );
  for (const { id, node, stale } of wanted.slice(0, MOST_WATCHED)) {
    const brief = place.name === "board" || undefined;
    const detail = stale ? null : await getClone({ id, node, brief }).catch(() => null);
    if (detail) {
      state.details.set(id, detail.clone);
    }
  }
}

/** @param {CloneScreen} place @param {string} [cursor] */
function readPage({ id, node, view, path }, cursor) {
  return getClone({ id, node, view, path, cursor });
}

/**
 * Read what a screen shows.
 * @param {Place} place
 * @param {number} wait seconds
 */
async function refresh(place, wait = 0) {
  const { wroteAt } = state;
  // An answer from before a write would bring back the question that the write answered.
  const isCurrent = () => wroteAt === state.wroteAt;
  try {
    if (place.name === "board" || place.name === "race") {
      const listing = await (place.name === "board"
        ? readListing(place.filter, place.pages, wait)
        : readListing({ search: place.group }, 1, wait));
      if (place.name === "race") {
        listing.clones = listing.clones.filter((clone) => clone.group === place.group);
      }
      if (isCurrent()) {
        place.listing = listing;
        draw();
        await readDetails(place);
      }
    } else {
      const { clone } = await getClone({ id: place.id, node: place.node, wait: wait || undefined });
      const changed = clone.updated_at !== place.clone?.updated_at;
      const followsLog = place.view === "log" && isBusy(clone);
      if (isCurrent()) {
        place.clone = clone;
        draw();
        if (place.view !== "summary" && (!place.page || changed || followsLog) && !clone.stale) {
          const page = await readPage(place, place.view === "log" ? "latest" : undefined);
          // An offline node's page is empty, which would read as "nothing has changed".
          place.page = page.clone.stale ? undefined : page;
        }
      }
    }
    state.trouble = place === here() ? "" : state.trouble;
  } catch (error) {
    state.trouble = place === here() ? messageOf(error) : state.trouble;
  }
  draw();
}

/** @param {unknown} error */
function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

let endNap = () => {};

/** @param {number} [ms] for ever if absent */
function nap(ms) {
  return new Promise((resolve) => {
    const timer = ms === undefined ? undefined : setTimeout(() => endNap(), ms);
    endNap = () => resolve(clearTimeout(timer));
  });
}

/** The only loop that calls the hub, so no two polls are ever open at once. */
async function keepFresh() {
  let mayWait = false;
  while (!state.closed) {
    const place = here();
    if (Date.now() - state.touchedAt > UNTOUCHED_MS) {
      state.paused = true;
      draw();
    }
    const unread = place && !("listing" in place || "clone" in place) && !state.trouble;
    if (!place || !state.visible || document.hidden || (state.paused && !unread)) {
      await nap();
      mayWait = false;
      continue;
    }
    const isLive = (/** @type {Clone} */ clone) => isBusy(clone) && !clone.stale;
    await refresh(place, mayWait && clonesOf(place).some(isLive) ? WAIT_SECONDS : 0);
    mayWait = true;
    const expectsNews =
      clonesOf(here()).some(isLive) || Date.now() - state.wroteAt < AFTER_WRITE_MS;
    await nap(expectsNews && !state.trouble ? BUSY_POLL_MS : IDLE_POLL_MS);
  }
}

/** Read the screen for a tap, which cannot wait for the poll to return. */
async function refreshNow() {
  const place = here();
  if (place) {
    await refresh(place);
  }
  if (clonesOf(place).some(isBusy)) {
    endNap();
  }
}
