// Keeps the present screen's clones fresh, with one poll at a time.

// Progress ends no wait, so these are also how old the progress and a log can be.
const WAIT_SECONDS = { list: 10, clone: 4 };
const BUSY_POLL_MS = 1000;
const IDLE_POLL_MS = { chat: 15_000, window: 5000 };
// A clone takes a moment to act on a write.
const AFTER_WRITE_MS = 5000;
const SLOW_MS = 5000;
// Where a chat keeps copies of the board from hearing each other, this ends the older ones.
const UNTOUCHED_MS = 5 * 60_000;
const MOST_WATCHED = 4;
const DETAILS_PATIENCE_MS = 2000;

const polling = {
  /** Counts the polls. Only the newest may change what the board knows. */
  round: 0,
  /** Counts those that were answered. */
  answered: 0,
  visible: false,
  touchedAt: Date.now(),
  wroteAt: 0,
  wake: () => {},
  /** The nodes that have yet to answer a question about details. @type {Set<string>} */
  asked: new Set(),
};

/** @param {number} ms */
function delay(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** Give up the poll that waits, and read the screen now. */
function refreshNow() {
  polling.round++;
  polling.wake();
}

/** Read as many pages as were asked for, and all that wait. @param {Arguments} filter @param {number} pages */
async function readListing(filter, pages, wait = 0) {
  const listing = await listClones({ ...filter, wait: wait || undefined });
  const moreMayWait = () => listing.clones.at(-1)?.state === "waiting";
  for (let page = 1; listing.cursor && (page < pages || moreMayWait()); page++) {
    const more = await listClones({ ...filter, cursor: listing.cursor });
    const known = new Set(listing.clones.map((clone) => clone.id));
    listing.clones.push(...more.clones.filter((clone) => !known.has(clone.id)));
    listing.schedules.push(...more.schedules);
    listing.cursor = more.cursor;
  }
  return listing;
}

/** A search and a race take in the archived clones too. @param {Place} place @param {number} wait */
async function readClones({ filter = {}, pages = 1 }, wait) {
  const listing = await readListing(filter, pages, wait);
  if (filter.search && !filter.state) {
    const archived = await readListing({ ...filter, state: "archived" }, pages);
    listing.clones.push(...archived.clones);
    listing.cursor ??= archived.cursor;
  }
  return listing;
}

/** A list has no progress, so ask for it. A node that sleeps holds up no other. @param {Clone[]} clones */
async function readProgress(clones) {
  const working = clones.filter((clone) => clone.state === "working" && !clone.stale);
  for (const { id, node } of working.slice(0, MOST_WATCHED)) {
    if (!polling.asked.has(node)) {
      polling.asked.add(node);
      const read = getClone({ id, node }).then(
        ({ clone }) => here()?.id !== id && state.clones.set(id, clone),
        () => null, // the next list says what is wrong
      );
      await Promise.race([
        read.finally(() => polling.asked.delete(node)).then(drawNews),
        delay(DETAILS_PATIENCE_MS),
      ]);
    }
  }
}

/** Read what a screen shows. @param {Place} place @param {number} wait in seconds */
async function poll(place, wait) {
  const round = ++polling.round;
  const isCurrent = () => round === polling.round;
  /** @param {Error | null} trouble */
  const report = (trouble) => {
    if (isCurrent()) {
      state.trouble = trouble;
      drawNews();
    }
  };
  const who = place.id ? `the hub or ${place.node ?? "the clone's machine"}` : "the hub";
  const slow = new Error(`Still waiting for ${who}, so this may be out of date.`);
  const timer = setTimeout(() => report(state.trouble ?? slow), wait * 1000 + SLOW_MS);
  try {
    if (place.id) {
      const { clone } = await getClone({ id: place.id, node: place.node, wait: wait || undefined });
      isCurrent() && state.clones.set(place.id, clone);
    } else if (place.name === "sessions" || place.name === "session") {
      const desk = await readDesk(place.filter ?? {});
      isCurrent() && state.desk.set(listingKey(place), desk);
    } else {
      const listing = await readClones(place, wait);
      isCurrent() && state.listings.set(listingKey(place), listing);
    }
    polling.answered++;
    report(null);
  } catch (error) {
    report(/** @type {Error} */ (error));
  }
  clearTimeout(timer);
  if (isCurrent() && !place.id && !state.trouble) {
    await readProgress(clonesOf(place));
  }
}

/** @param {Place} place */
function pauseAfter(place) {
  const expectsNews =
    clonesOf(place).some(
      (clone) => isLive(clone) || clone.publish_due || clone.preview?.state === "starting",
    ) || Date.now() - polling.wroteAt < AFTER_WRITE_MS;
  const idle = host.ownsWindow ? IDLE_POLL_MS.window : IDLE_POLL_MS.chat;
  return expectsNews && !state.trouble ? BUSY_POLL_MS : idle;
}

async function keepFresh() {
  let mayWait = false;
  while (!state.closed) {
    let wasWoken = false;
    const woken = new Promise((resolve) => {
      polling.wake = () => {
        wasWoken = true;
        resolve(null);
      };
    });
    const place = here();
    if (!host.ownsWindow && Date.now() - polling.touchedAt > UNTOUCHED_MS) {
      state.paused = true;
      draw();
    }
    const isRead = state.listings.size + state.clones.size + state.desk.size > 0 || state.trouble;
    if (!place || !polling.visible || document.hidden || (state.paused && isRead)) {
      await woken;
    } else {
      const wait = place.id ? WAIT_SECONDS.clone : WAIT_SECONDS.list;
      const waits = mayWait && !state.trouble && clonesOf(place).some(isLive);
      await Promise.race([woken, poll(place, waits ? wait : 0)]);
      await Promise.race([woken, delay(pauseAfter(place))]);
    }
    mayWait = !wasWoken;
  }
}

function watchVisibility() {
  document.addEventListener("visibilitychange", refreshNow);
  window.addEventListener("online", refreshNow);
  new IntersectionObserver((entries) => {
    polling.visible = entries.at(-1)?.isIntersecting ?? false;
    refreshNow();
  }).observe(document.body);
}

/** Only the copy that was last shown or touched polls. A chat may hold dozens. */
function takeTurnsWithCopies() {
  const copies = new BroadcastChannel("shadowclone-board");
  const takeOver = () => {
    polling.touchedAt = Date.now();
    copies.postMessage(polling.touchedAt);
    if (state.paused) {
      state.paused = false;
      draw();
      refreshNow();
    }
  };
  copies.onmessage = ({ data: touchedAt }) => {
    state.paused ||= touchedAt >= polling.touchedAt;
    draw();
  };
  copies.postMessage(polling.touchedAt);
  document.addEventListener("click", takeOver);
  document.addEventListener("input", takeOver);
}
