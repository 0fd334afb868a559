// The board itself: all clones, by what they need, and the machines.

// What a card in a chat shows, so that it stays about 500 px tall. A question takes three rows.
const INLINE_ROWS = 3;
const SEARCH_PAUSE_MS = 250;

/** The order in which clones were seen to wait, so that a new one moves no other. @type {string[]} */
let waitingOrder = [];
let searchTimer = 0;

/** Those that need the owner, and first those that can be answered. @param {Clone[]} clones */
function waitingAmong(clones) {
  const waiting = clones.filter((clone) => needsOwner(clone) || questionsOf(clone).length > 0);
  const ids = waiting.map(({ id }) => id);
  waitingOrder = [...new Set([...waitingOrder.filter((id) => ids.includes(id)), ...ids])];
  const place = (/** @type {Clone} */ clone) => waitingOrder.indexOf(clone.id);
  return waiting.sort(
    (one, other) => Number(one.stale) - Number(other.stale) || place(one) - place(other),
  );
}

/** @param {Place} place @returns {ScreenParts} */
function boardScreen(place) {
  const isRoomy = fillsWindow() || state.expanded;
  const listing = state.listings.get(listingKey(place));
  const leave = { label: "Sign out", mark: /** @type {const} */ ("leave"), begin: signOut };
  const top = topBar(
    h("h1.brand", {}, logo(), h("span", {}, "Shadowclone")),
    iconButton("plus", "New task", openStart),
    host.signOut && iconButton("more", "Menu", () => showMenu("Shadowclone", [leave])),
  );
  const sections =
    listing && (isRoomy ? allSections(place, listing) : firstSections(place, listing));
  return { top, body: [filterBar(place, isRoomy), sections ?? (!state.trouble && loading())] };
}

/** @param {Place} place @param {boolean} isRoomy */
function filterBar(place, isRoomy) {
  const { filter = {} } = place;
  /** @param {Arguments} change */
  const narrow = (change) => {
    const entries = Object.entries({ ...place.filter, ...change }).filter(([, value]) => value);
    adjust({ filter: Object.fromEntries(entries), pages: 1 });
    refreshNow();
  };
  /** @param {Typed} event */
  const oninput = ({ target: { value } }) => {
    adjust({ typed: value });
    clearTimeout(searchTimer);
    searchTimer = setTimeout(
      () => place === here() && narrow({ search: value.trim() }),
      SEARCH_PAUSE_MS,
    );
  };
  const isArchive = filter.state === "archived";
  const hasControl = (/** @type {string} */ name) =>
    isRoomy && (name === "search" || name === "since" || (name === "state" && isArchive));
  const others = Object.entries(filter)
    .filter(([name]) => !hasControl(name))
    .map(([name, value]) =>
      button(
        ".chip",
        () => narrow({ [name]: "" }),
        `${name === "since" ? "Since" : "Only"}: ${value}`,
        icon("cross"),
      ),
    );
  const value = place.typed ?? filter.search ?? "";
  const field = h("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": "Search",
    maxlength: 200,
    value,
    oninput,
  });
  const search = [
    h("label.search", {}, icon("search"), field),
    spanPicker(String(filter.since ?? ""), (since) => narrow({ since })),
    chip("Archived", isArchive, () => narrow({ state: isArchive ? "" : "archived" })),
  ];
  return (isRoomy || others.length > 0) && h(".chips.filters", {}, isRoomy && search, others);
}

/** @param {Clone[]} clones */
function grouped(clones) {
  const waiting = waitingAmong(clones);
  const others = clones.filter((clone) => !waiting.includes(clone));
  return {
    waiting,
    needed: waiting.filter(needsOwner).length,
    busy: others.filter(isBusy),
    ended: others.filter((clone) => hasEnded(clone) && !clone.archived),
    archived: others.filter((clone) => hasEnded(clone) && clone.archived),
  };
}

/** @param {string} title @param {number | null} count @param {Shape[]} rows */
function rowsSection(title, count, rows) {
  return rows.length > 0 && section(title, count, h(".rows", {}, rows));
}

/** The whole board, from the top. A new part of `list`'s result gets its line here. @param {Place} place @param {Listing} listing */
function allSections(place, listing) {
  const { waiting, needed, busy, ended, archived } = grouped(listing.clones);
  const older = () => {
    place.pages = (place.pages ?? 1) + 1;
    refreshNow();
  };
  const more = listing.cursor && button(".action", older, "Show older");
  const isOfSchedules = place.filter?.state === "scheduled";
  return [
    listing.remark && note("warn", withCode(listing.remark)),
    totalsCard(listing),
    waiting.length > 0 && section("Needs you", needed, waiting.map(waitingCard)),
    rowsSection("Working", busy.length, busy.map(cloneRow)),
    rowsSection("Ended", null, endedRows(ended)),
    rowsSection("Archived", null, archived.map(cloneRow)),
    listing.clones.length === 0 && emptyBoard(place, listing),
    !isOfSchedules && more,
    schedulesSection(place, listing),
    isOfSchedules && more,
    sessionsEntry(),
    rowsSection(
      "Machines",
      listing.nodes.length + listing.more_nodes,
      listing.nodes.map(machineRow),
    ),
    listing.more_nodes > 0 &&
      h("p.soft", {}, `${counted(listing.more_nodes, "more machine")} not shown.`),
  ];
}

/** What fits on a card in a chat. The rest is counted. @param {Place} place @param {Listing} listing */
function firstSections(place, listing) {
  const { waiting, needed, busy, ended, archived } = grouped(listing.clones);
  const rows = [...busy.map(cloneRow), ...endedRows([...ended, ...archived])];
  const offline = listing.nodes.filter(({ online }) => !online).map(({ name }) => name);
  const stuck = listing.schedules.filter(({ paused, held_up }) => paused || held_up).length;
  const expand = () => {
    state.expanded = true;
    host.askForRoom?.(true);
    draw();
  };
  const counts = facts(
    waiting.length > 1 && `${waiting.length - 1} more ${waiting.length > 2 ? "need" : "needs"} you`,
    busy.length > 0 && `${busy.length} working`,
    ended.length > 0 && `${ended.length}${listing.cursor ? "+" : ""} ended`,
    listing.schedules.length > 0 && counted(listing.schedules.length, "schedule"),
    stuck > 0 && h("span.status", { "data-tone": "warn" }, `${stuck} paused or held up`),
  );
  return [
    totalsCard(listing),
    waiting.length > 0 && section("Needs you", needed, waiting.slice(0, 1).map(waitingCard)),
    waiting.length === 0 && rows.length > 0 && h(".rows", {}, rows.slice(0, INLINE_ROWS)),
    listing.clones.length === 0 && emptyBoard(place, listing),
    offline.length > 0 && !state.trouble && note("quiet", `Offline: ${offline.join(", ")}`),
    h(".rows", {}, titledRow(expand, "all", null, "Show all", counts)),
  ];
}

/** @param {Place} place @param {Listing} listing */
function emptyBoard({ filter = {} }, { nodes, schedules }) {
  if (filter.state === "scheduled") {
    return schedules.length === 0 && emptiness("No schedules");
  }
  if (Object.keys(filter).length > 0) {
    return emptiness("No clone matches");
  }
  if (nodes.some(({ repositories }) => repositories.length > 0)) {
    return emptiness(
      "No clones yet",
      button(".action.primary", openStart, icon("plus"), "Start a task"),
    );
  }
  return emptiness(
    "Add a repository",
    h("p", {}, withCode("On its machine, run `shadowclone-hub repo add PATH`")),
  );
}
