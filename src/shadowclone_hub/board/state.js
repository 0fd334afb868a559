// All that the board knows. The screens are functions of it.

const state = {
  /** The way back, and last the present screen. @type {Place[]} */
  trail: [],
  /** @type {Look} */
  look: {},
  /** The last `list` for each screen's filter. @type {Map<string, Listing>} */
  listings: new Map(),
  /** What `get` last said of each clone, by id. @type {Map<string, Clone>} */
  clones: new Map(),
  /** The same for each screen of desk sessions. @type {Map<string, Desk>} */
  desk: new Map(),
  /** Why the screen may be out of date. @type {Error | null} */
  trouble: null,
  /** @type {Sheet | null} */
  sheet: null,

  /** What was typed or chosen but not sent, by its field. @type {Map<string, string>} */
  drafts: new Map(),
  /** For each clone's next message. @type {Map<string, LineComment[]>} */
  comments: new Map(),
  /** @type {Map<string, Photo[]>} */
  photos: new Map(),
  /** The ids of writes whose outcome is not known. @type {Map<string, string>} */
  openRequests: new Map(),

  /** The writes under way, at most one for a clone. @type {Map<string, Running>} */
  running: new Map(),
  /** How writes ended, by what each was about. @type {Map<string, Outcome>} */
  outcomes: new Map(),
  /** Each clone's unused address of a preview. @type {Map<string, {url: string, until: number}>} */
  previews: new Map(),

  expanded: false,
  paused: false,
  closed: false,
};

function here() {
  return state.trail.at(-1);
}

/** Whether the board has a window that scrolls, and is not a card in a chat. */
function fillsWindow() {
  return host.ownsWindow || state.look.displayMode === "fullscreen";
}

/** @param {Place} place */
function listingKey({ name, filter }) {
  return JSON.stringify([name, filter]);
}

/** @param {Place | undefined} place @returns {Clone[]} */
function clonesOf(place) {
  if (place?.id) {
    const clone = state.clones.get(place.id);
    return clone ? [clone] : [];
  }
  return (place && state.listings.get(listingKey(place))?.clones) ?? [];
}

/** Show at once what a write's result says of its clone. @param {Clone} summary */
function adoptSummary(summary) {
  const known = state.clones.get(summary.id);
  if (known) {
    state.clones.set(summary.id, { ...known, ...summary });
  }
  for (const listing of state.listings.values()) {
    listing.clones = listing.clones.map((each) => (each.id === summary.id ? summary : each));
  }
}

/** @param {string} key */
function draftOf(key) {
  return state.drafts.get(key) ?? "";
}

/** @param {string} key @param {string} text */
function setDraft(key, text) {
  text ? state.drafts.set(key, text) : state.drafts.delete(key);
  draw();
}

/** The draft of a field in which several can be chosen. @param {string} key */
function chosenIn(key) {
  return draftOf(key).split("\n").filter(Boolean);
}

/** @param {string} key @param {string} option */
function toggleChoice(key, option) {
  const chosen = chosenIn(key);
  const others = chosen.filter((each) => each !== option);
  setDraft(key, (chosen.includes(option) ? others : [...chosen, option]).join("\n"));
}

/** Forget what was sent, but not what was typed meanwhile. @param {string} key @param {string} sent */
function clearSent(key, sent) {
  const typed = draftOf(key);
  setDraft(key, typed.startsWith(sent) ? typed.slice(sent.length) : typed);
}
