// A clone's views. A screen asks for those that it shows, and they are read one after another.

const PAGES_AT_ONCE = 10;
const MOST_VIEWS = 300;

const views = {
  /** By their arguments. @type {Map<string, View>} */
  known: new Map(),
  /** What the screen shows that is missing or out of date. @type {{view: View, version: string}[]} */
  wanted: [],
  /** The nodes that are being read. @type {Set<string>} */
  reading: new Set(),
  /** Counts the taps on Refresh. */
  refreshes: 0,
};

/** What changes whenever a clone's work may have. @param {Clone} clone */
function versionOf(clone) {
  const { updated_at, commit, changes, behind, questions } = clone;
  const asked = questions.map(({ id }) => id);
  const poll = isLive(clone) && polling.answered;
  return JSON.stringify([updated_at, commit, changes, behind, asked, poll]);
}

/**
 * The view as it was last read, which has no `page` at first.
 * @param {Clone} clone
 * @param {Arguments} more the arguments of `get`
 * @param {string} [version] it is read again when this changes
 */
function viewOf(clone, more, version = versionOf(clone)) {
  const args = { id: clone.id, node: clone.node, ...more };
  const key = JSON.stringify(args);
  /** @type {View} */
  const view = views.known.get(key) ?? { args, pages: PAGES_AT_ONCE };
  views.known.delete(key); // the map's order is that of use
  views.known.set(key, view);
  const wanted = `${views.refreshes} ${version}`;
  const mayWorkNow = view.error && view.triedAt !== polling.answered;
  if (!clone.stale && (view.version !== wanted || mayWorkNow)) {
    views.wanted.push({ view, version: wanted });
  }
  return view;
}

/** Read the next view that the screen wants, those that it lacks first. */
async function readNextView() {
  const next = views.wanted.find(({ view }) => !view.version) ?? views.wanted[0];
  const node = String(next?.view.args.node);
  if (!next || views.reading.has(node) || state.closed) {
    return;
  }
  const { view, version } = next;
  const { pages } = view;
  views.reading.add(node);
  try {
    view.page = await (view.args.view === "log" ? readLog(view) : readPages(view.args, pages));
    view.error = undefined;
  } catch (error) {
    view.error = messageOf(error);
  }
  view.version = pages === view.pages ? version : undefined;
  view.triedAt = polling.answered;
  views.reading.delete(node);
  for (const key of [...views.known.keys()].slice(0, -MOST_VIEWS)) {
    views.known.delete(key);
  }
  drawNews();
}

/** @param {Arguments} args @param {number} most @param {Detail} [earlier] to go on from */
async function readPages(args, most, earlier) {
  let whole = earlier;
  for (let count = 1; ; count++) {
    const page = await getClone({ ...args, brief: true, cursor: whole?.resume ?? whole?.cursor });
    if (page.clone.stale) {
      // Its page is empty, which would read as "nothing has changed".
      throw new Error(`${page.clone.node} does not answer, so this cannot be read now.`);
    }
    whole = whole ? joined(whole, page) : page;
    if (!page.cursor || count >= most) {
      return whole;
    }
  }
}

/** Read what is new in a log. A long one begins at its last page, until all is asked for. @param {View} view */
async function readLog({ args, page, pages }) {
  const wantsAll = pages > PAGES_AT_ONCE;
  if (page && !(wantsAll && page.lacksStart)) {
    return readPages(args, Infinity, page);
  }
  const start = await readPages(args, wantsAll ? Infinity : 1);
  if (!start.cursor) {
    return start;
  }
  return { ...(await getClone({ ...args, brief: true, cursor: "latest" })), lacksStart: true };
}

/** One page that holds all of two. @param {Detail} page @param {Detail} next @returns {Detail} */
function joined(page, next) {
  /** @template T @param {T[] | null | undefined} first @param {T[] | null | undefined} second */
  const both = (first, second) => first && [...first, ...(second ?? [])];
  return {
    ...page,
    ...next,
    text: `${page.text ?? ""}${next.text ?? ""}`,
    notes: both(page.notes, next.notes),
    commits: both(page.commits, next.commits),
    files: both(page.files, next.files),
    ignored: both(page.ignored, next.ignored),
    entries: both(page.entries, next.entries),
    turns: both(page.turns, next.turns),
  };
}

/** @param {View} view */
function readFurther(view) {
  view.pages *= 4;
  view.version = undefined;
  draw();
}

/**
 * What `show` makes of a view, or that it is being read, or why it cannot be.
 * @param {View} view
 * @param {(page: Detail) => Child} show
 */
function whenRead(view, show) {
  const { page, error } = view;
  return [
    error && note("bad", withCode(error)),
    page ? show(page) : !error && loading(),
    page?.cursor && button(".action", () => readFurther(view), "Show more"),
  ];
}
