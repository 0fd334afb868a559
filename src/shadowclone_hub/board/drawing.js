// When the screen is drawn, so that a tap lands on what it was aimed at.

// For so long, a button that decides something is dim after it has appeared or moved.
const GUARD_MS = 500;
// A click follows the finger's lifting within this time.
const CLICK_MS = 300;
const LONGEST_TOUCH_MS = 3000;

const drawing = {
  /** When each guarded group of buttons begins to take taps. @type {Map<string, number>} */
  guards: new Map(),
  isTouched: false,
  hasNews: false,
  touchTimer: 0,
};

/** @param {string} key of a group that `guarded` made */
function isGuarded(key) {
  return performance.now() < (drawing.guards.get(key) ?? Infinity);
}

/** Where each guarded group is on the screen. Those under a sheet appear anew when it closes. */
function guardedPlaces() {
  const top = document.querySelector("dialog") ?? document;
  const groups = /** @type {NodeListOf<HTMLElement>} */ (top.querySelectorAll("[data-guard]"));
  return new Map(
    [...groups].map((each) => [each.dataset.guard ?? "", each.getBoundingClientRect().top]),
  );
}

/** The notes and the composer lie over the page, so a button appears when they shrink. */
function footerHeight() {
  return document.querySelector("footer")?.clientHeight ?? 0;
}

function draw() {
  const before = drawing.hasNews ? guardedPlaces() : null;
  const covered = before && fillsWindow() ? footerHeight() : 0;
  const scrolling = noteScrolling();
  drawing.hasNews = false;
  paint();
  restoreScrolling(scrolling);
  const after = guardedPlaces();
  const isUncovered = footerHeight() < covered;
  const unsettled = [...after].filter(
    ([key, top]) =>
      isUncovered || !drawing.guards.has(key) || Math.abs(top - (before?.get(key) ?? top)) > 8,
  );
  drawing.guards = new Map([...drawing.guards].filter(([key]) => after.has(key)));
  for (const [key] of unsettled) {
    drawing.guards.set(key, performance.now() + GUARD_MS);
  }
  if (unsettled.length > 0) {
    paint();
    setTimeout(drawNews, GUARD_MS + 20);
  }
  keepPlaceSoon();
  readNextView();
}

function paint() {
  views.wanted = [];
  document.documentElement.toggleAttribute("data-fills", fillsWindow());
  render(wholePage);
}

/** Draw what no tap of the owner's has caused, but never under their finger. */
function drawNews() {
  drawing.hasNews = true;
  if (!drawing.isTouched) {
    draw();
  }
}

function watchTouches() {
  /** @param {number} ms */
  const endIn = (ms) => {
    clearTimeout(drawing.touchTimer);
    drawing.touchTimer = setTimeout(() => {
      drawing.isTouched = false;
      drawing.hasNews && draw();
    }, ms);
  };
  const begin = () => {
    drawing.isTouched = true;
    endIn(LONGEST_TOUCH_MS);
  };
  document.addEventListener("pointerdown", begin, true);
  document.addEventListener("pointerup", () => endIn(CLICK_MS), true);
  document.addEventListener("pointercancel", () => endIn(0), true);
  document.addEventListener("click", () => endIn(0), true);
}
