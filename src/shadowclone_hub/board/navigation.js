// Moving between screens, and keeping the owner's place in each. In a window of its own, the
// browser's history holds the trail, so Back and a reload lead to the same spot.

const FILTERS = ["node", "repository", "state", "search", "since"];
const UNSENT = /** @type {const} */ (["drafts", "comments", "openRequests"]);
const UNSENT_KEY = "shadowclone-unsent";
// Safari refuses more than 100 changes of the history in 10 s.
const KEEP_MS = 250;

const placeKeeping = {
  /** Whether the screen has yet to grow to where the owner was. */
  isReturning: false,
  keepTimer: 0,
};

/** @param {Place} place */
function go(place) {
  keepPlace();
  state.expanded ||= state.trail.length === 1 && fillsWindow(); // so Back leaves it so
  state.trail.push(place);
  if (host.ownsWindow) {
    history.pushState({ trail: state.trail }, "");
  }
  host.askForRoom?.(true);
  arrive();
}

/** Show another screen in the place of this one. @param {Place} place */
function goInstead(place) {
  state.trail.splice(-1, 1, place);
  arrive();
}

function goBack() {
  if (host.ownsWindow) {
    keepPlace();
    history.back();
    return;
  }
  state.trail.pop();
  if (state.trail.length === 1 && !state.expanded) {
    host.askForRoom?.(false);
  }
  arrive();
}

/** @param {Clone} clone @param {Partial<Place>} more */
function openClone({ id, node }, more = {}) {
  go({ name: "clone", id, node, ...more });
}

/** Change what the present screen shows. @param {Partial<Place>} change */
function adjust(change) {
  Object.assign(here() ?? {}, change);
  draw();
}

/** @param {string} tab @param {Partial<Place>} more */
function showTab(tab, more = {}) {
  keepPlace();
  placeKeeping.isReturning = true;
  adjust({ tab, ...more });
}

function arrive() {
  state.trouble = null;
  state.sheet = null;
  placeKeeping.isReturning = true;
  draw();
  refreshNow();
}

/** Show what a call of the read tool is about. @param {Arguments} args */
function openAt(args) {
  const text = (/** @type {string} */ name) => String(args[name] ?? "").trim() || undefined;
  const operation = text("operation")?.toLowerCase();
  const id = operation === "get" ? text("id")?.toLowerCase() : undefined;
  const given = operation === "list" ? FILTERS.filter(text) : [];
  /** @type {Place} */
  const board = { name: "board", filter: Object.fromEntries(given.map((key) => [key, text(key)])) };
  const span = { since: text("since"), turn: Number(text("turn")) || undefined };
  /** @type {Place} */
  const card = {
    name: "card",
    id,
    node: text("node"),
    view: text("view"),
    path: text("path"),
    ...span,
  };
  // An id with a hyphen is a desk session's.
  const isOfDesk = operation === "sessions" || id?.includes("-");
  /** @type {Place} */
  const desk = {
    name: id ? "session" : "sessions",
    filter: { id, node: text("node"), repository: id ? undefined : text("repository") },
  };
  if (!host.ownsWindow) {
    state.trail[0] = isOfDesk ? desk : id ? card : board;
  } else if (state.trail.length === 0) {
    state.trail = history.state?.trail ?? [board];
  }
  if (host.ownsWindow && id && (here()?.id ?? here()?.filter?.id) !== id) {
    go(isOfDesk ? desk : { ...card, name: "clone" });
  } else {
    arrive();
  }
}

function noteScrolling() {
  const { scrollHeight } = document.documentElement;
  return { wasAtEnd: scrollY + innerHeight >= scrollHeight - 40 };
}

/** After a draw: go back to where the owner was, or follow a log. @param {{wasAtEnd: boolean}} before */
function restoreScrolling({ wasAtEnd }) {
  const place = here();
  const isLog = place?.tab === "log" && place.name === "clone";
  if (placeKeeping.isReturning && place) {
    scrollTo(0, isLog ? document.body.scrollHeight : (place.scrolls?.[place.tab ?? ""] ?? 0));
    const key = listingKey(place);
    const isRead =
      state.clones.has(place.id ?? "") || state.listings.has(key) || state.desk.has(key);
    placeKeeping.isReturning = !isRead || views.wanted.some(({ view }) => !view.version);
  } else if (isLog && wasAtEnd) {
    scrollTo(0, document.body.scrollHeight);
  }
}

function keepPlace() {
  const place = here();
  if (place && !placeKeeping.isReturning) {
    place.scrolls = { ...place.scrolls, [place.tab ?? ""]: scrollY };
  }
  if (place && host.ownsWindow && !state.closed) {
    history.replaceState({ trail: state.trail }, "");
    sessionStorage.setItem(UNSENT_KEY, JSON.stringify(UNSENT.map((name) => [...state[name]])));
  }
}

function keepPlaceSoon() {
  placeKeeping.keepTimer ||= setTimeout(() => {
    placeKeeping.keepTimer = 0;
    keepPlace();
  }, KEEP_MS);
}

function watchPlace() {
  window.addEventListener("scroll", keepPlaceSoon);
  for (const name of ["pointerdown", "wheel", "keydown"]) {
    const stay = () => Object.assign(placeKeeping, { isReturning: false });
    window.addEventListener(name, stay, { passive: true });
  }
  if (!host.ownsWindow) {
    return;
  }
  history.scrollRestoration = "manual";
  const unsent = JSON.parse(sessionStorage.getItem(UNSENT_KEY) ?? "[]");
  Object.assign(state, Object.fromEntries(UNSENT.map((name, at) => [name, new Map(unsent[at])])));
  window.addEventListener("pagehide", keepPlace);
  window.addEventListener("popstate", (event) => {
    if (event.state?.trail) {
      state.trail = event.state.trail;
      arrive();
    }
  });
}

function signOut() {
  for (const name of UNSENT) {
    state[name].clear();
  }
  keepPlace();
  state.closed = true;
  host.signOut?.();
}
