// Puts the page together, and starts the board.

const SCREENS = {
  board: boardScreen,
  race: raceScreen,
  start: startScreen,
  sessions: sessionsScreen,
  session: sessionScreen,
  card: cardScreen,
  clone: cloneScreen,
  file: fileScreen,
};
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
// What sticks below the top bar, or is scrolled to, must know the bars' heights.
const barWatcher = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    document.documentElement.style.setProperty(`--${target.localName}`, `${target.clientHeight}px`);
  }
});

/** @param {Element | null} bar */
function watchBar(bar) {
  bar && barWatcher.observe(bar);
}

/** @param {string} why */
function welcome(why) {
  const signIn = button(".action.primary", () => host.signIn?.(), "Sign in");
  const what = h("p.title", {}, "Your coding agents, from your phone.");
  return h(
    ".page.welcome",
    {},
    logo(),
    h("h1", {}, "Shadowclone"),
    what,
    h("p.soft", {}, withCode(why)),
    signIn,
  );
}

function wholePage() {
  const { trouble } = state;
  if (host.signIn && trouble instanceof Unreachable && trouble.why === "signed_out") {
    return welcome(trouble.message);
  }
  shownQuestions.clear();
  const place = here();
  if (state.sheet && !fillsWindow()) {
    return h(".page", {}, sheetShape(state.sheet));
  }
  /** @type {ScreenParts} */
  const { top, body, bottom } = place
    ? SCREENS[place.name](place)
    : { body: !state.trouble && loading() };
  const key = `${state.trail.length} ${place?.name} ${place?.id}`;
  return [
    h("header", { ref: watchBar }, top),
    h(".page", { key, "data-screen": place?.tab || place?.name }, body),
    h(
      "footer",
      { ref: watchBar },
      h(".notes", {}, troubleNote(), outcomeNotes()),
      bottom && h(".dock", {}, bottom),
    ),
    state.sheet && sheetShape(state.sheet),
  ];
}

/** @param {Look} change */
function restyle(change) {
  if (state.look.displayMode === "fullscreen" && change.displayMode === "inline") {
    // The owner closed it, so it is small again in the chat.
    Object.assign(state, { trail: state.trail.slice(0, 1), expanded: false, sheet: null });
    refreshNow();
  }
  const { theme, safeAreaInsets } = Object.assign(state.look, change);
  const root = document.documentElement;
  root.dataset.theme = theme ?? (prefersDark.matches ? "dark" : "light");
  for (const [side, pixels] of Object.entries(safeAreaInsets ?? {})) {
    root.style.setProperty(`--inset-${side}`, `${Number(pixels)}px`);
  }
  drawNews();
}

async function startBoard() {
  watchPlace();
  watchTouches();
  restyle({});
  prefersDark.addEventListener("change", () => restyle({}));
  const close = () => Object.assign(state, { closed: true });
  try {
    await host.start({ open: openAt, restyle, close });
  } catch (error) {
    state.trouble = /** @type {Error} */ (error);
    draw();
    return;
  }
  watchVisibility();
  if (!host.ownsWindow) {
    takeTurnsWithCopies();
  }
  await keepFresh();
}

startBoard();
