// Starts the board, moves between its screens, and tells when it is seen.

let drawnLayout = "";

function draw() {
  const place = here();
  // A tap that was aimed at one question must not land on another that took its place.
  const layout = JSON.stringify([
    state.trail.length,
    state.confirming,
    state.expanded,
    state.trouble,
    clonesOf(place).map((clone) => [hasEnded(clone), clone.questions.map(({ id }) => id)]),
  ]);
  if (layout !== drawnLayout) {
    drawnLayout = layout;
    settle();
  }
  const main = /** @type {HTMLElement} */ (document.querySelector("main"));
  patch(main, flattened(place ? screenAt(place) : troubleNote() || loading()));
}

/** @param {Place} place */
function go(place, { replace = false } = {}) {
  state.trail = [...state.trail.slice(0, replace ? -1 : undefined), place];
  if (place.name === "clone") {
    host.askForRoom?.(true);
  }
  arrive({ atTop: !replace });
}

function goBack() {
  state.trail.pop();
  if (state.trail.length === 1 && !state.expanded && state.host.displayMode === "fullscreen") {
    host.askForRoom?.(false);
  }
  arrive({ atTop: true });
}

/** @param {{atTop: boolean}} options */
function arrive({ atTop }) {
  Object.assign(state, { trouble: "", outcome: null, confirming: "" });
  draw();
  if (atTop) {
    window.scrollTo(0, 0);
  }
  refreshNow();
}

function expand() {
  state.expanded = true;
  host.askForRoom?.(true);
  draw();
}

/** @param {Look} change */
function adoptContext(change) {
  if (state.host.displayMode === "fullscreen" && change.displayMode === "inline") {
    // The owner closed it, so it is small again in the chat.
    Object.assign(state, { trail: state.trail.slice(0, 1), expanded: false });
    endNap();
  }
  const { theme, safeAreaInsets } = Object.assign(state.host, change);
  const root = document.documentElement;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = theme ?? (prefersDark ? "dark" : "light");
  for (const [side, pixels] of Object.entries(safeAreaInsets ?? {})) {
    root.style.setProperty(`--inset-${side}`, `${Number(pixels)}px`);
  }
  draw();
}

/** The first screen is for the model's call. @param {Arguments} args */
function begin(args) {
  const text = (/** @type {string} */ name) => String(args[name] ?? "").trim() || undefined;
  const operation = text("operation")?.toLowerCase();
  const id = text("id");
  const given = operation === "list" ? FILTERS.filter(text) : [];
  const filter = Object.fromEntries(given.map((name) => [name, text(name)]));
  // Some hosts hide a result's picture from the user, so the card shows it.
  const file = text("view") === "file" ? { view: "file", path: text("path") } : { view: "summary" };
  state.trail[0] =
    operation === "get" && id
      ? { name: "card", id, node: text("node"), ...file }
      : { name: "board", filter, pages: 1 };
  draw();
  endNap();
}

/** Only the copy that was last shown or touched polls. A chat may hold dozens. */
function watchAttention() {
  const copies = new BroadcastChannel("shadowclone-board");
  const takeOver = () => {
    const wasPaused = state.paused;
    Object.assign(state, { paused: false, touchedAt: Date.now() });
    copies.postMessage(state.touchedAt);
    if (wasPaused) {
      draw();
      endNap();
    }
  };
  copies.onmessage = ({ data: touchedAt }) => {
    state.paused ||= touchedAt >= state.touchedAt;
    draw();
  };
  copies.postMessage(state.touchedAt);
  document.addEventListener("click", takeOver);
  document.addEventListener("input", takeOver);
  document.addEventListener("visibilitychange", () => endNap());
  new IntersectionObserver((entries) => {
    state.visible = entries.at(-1)?.isIntersecting ?? false;
    endNap();
  }).observe(document.body);
}

async function start() {
  adoptContext({});
  const close = () => Object.assign(state, { closed: true });
  try {
    await host.start({ open: begin, restyle: adoptContext, close });
  } catch (error) {
    state.trouble = messageOf(error);
    draw();
    return;
  }
  watchAttention();
  await keepFresh();
}

start();
