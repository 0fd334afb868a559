// Which screen shows, and the two that list clones: the board and a race.

// What an inline board shows before "Show all", so that it stays about 500 px tall.
const INLINE = { questions: 1, rows: 4, machines: 2 };

/** @param {Place} place */
function screenAt(place) {
  switch (place.name) {
    case "board":
      return boardScreen(place);
    case "race":
      return raceScreen(place);
    case "card":
      return cardScreen(place);
    default:
      return cloneScreen(place);
  }
}

/** @param {BoardScreen} place */
function boardScreen(place) {
  const bar = topBar(h("h1.brand", {}, logo(), "Shadowclone"));
  const { listing, filter } = place;
  const wanted = Object.values(filter).join(", ");
  const everything = () => go({ name: "board", filter: {}, pages: 1 });
  const filtered = wanted && button(".chip", everything, `Only: ${wanted}`, icon("cross"));
  if (!listing) {
    return [bar, filtered, troubleNote() || loading()];
  }
  const roomy = state.expanded || state.host.displayMode === "fullscreen";
  const waiting = listing.clones.filter((clone) => clone.state === "waiting");
  const busy = listing.clones.filter(isBusy).map(cloneRow);
  const ended = endedRows(listing.clones.filter(hasEnded));
  const asking = roomy ? waiting : waiting.slice(0, INLINE.questions);
  let room = roomy ? Infinity : INLINE.rows - 3 * asking.length;
  let leftOut = 0;
  const fit = (/** @type {Shape[]} */ rows) => {
    const shown = rows.slice(0, room);
    room -= shown.length;
    leftOut += rows.length - shown.length;
    return shown.length > 0 && h(".rows", {}, shown);
  };
  const alsoWaiting = fit(waiting.slice(asking.length).map(cloneRow));
  const working = fit(busy);
  const rest = fit(ended);
  const machines = listing.nodes.slice(0, roomy ? undefined : INLINE.machines);
  const isCut = leftOut > 0 || machines.length < listing.nodes.length;
  const older = () => {
    place.pages++;
    return refreshNow();
  };
  return [
    bar,
    filtered,
    troubleNote(),
    waiting.length > 0 && section("Needs you", asking.map(waitingCard), alsoWaiting),
    outcomeNote(),
    working && section("Working", working),
    rest && section("Ended", rest),
    listing.clones.length === 0 && emptyBoard(listing, Boolean(wanted)),
    isCut && button(".action", expand, leftOut ? `Show ${leftOut} more` : "Show all machines"),
    !isCut && listing.cursor && button(".action", older, "Show older"),
    section(
      "Machines",
      h(".rows", {}, machines.map(machineRow)),
      roomy &&
        listing.more_nodes > 0 &&
        h("p.soft", {}, `And ${listing.more_nodes} more. Ask in the chat for one by its name.`),
    ),
  ];
}

/** @param {Listing} listing @param {boolean} isFiltered */
function emptyBoard({ nodes }, isFiltered) {
  const repository = nodes.flatMap((node) => node.repositories)[0];
  /** @param {string} title @param {Child} advice */
  const empty = (title, advice) => h(".empty", {}, logo(), h("h2", {}, title), h("p", {}, advice));
  if (isFiltered) {
    return empty("No clone matches", "Clear the filter to see them all.");
  }
  if (repository) {
    const example = `“Start a clone on ${repository} to fix the tests.”`;
    return empty("No clones yet", `Ask in the chat: ${example}`);
  }
  return empty("Add a repository", withCode("On its machine, run `shadowclone-hub repo add PATH`"));
}

/** @param {() => void} open @param {string} key @param {string} title @param {Child[]} lines */
function titledRow(open, key, title, ...lines) {
  const words = h("span.grow", {}, h("span.title", {}, title), lines);
  return h("button.row", { key, type: "button", onclick: open }, words, icon("onwards"));
}

/** @param {Clone} clone */
function waitingCard(clone) {
  const [question] = clone.questions;
  const others = clone.questions.length > 1 && `${clone.questions.length} questions`;
  return h(
    "article.card",
    { key: clone.id, "data-tone": statusOf(clone).tone },
    titledRow(() => openClone(clone), clone.id, clone.title, whereabouts(clone, others)),
    question && questionPanel(clone, question, false),
    offlineNote(clone),
  );
}

/** @param {Clone} clone */
function cloneRow(clone) {
  const { label, tone } = statusOf(clone);
  const isLive = clone.state === "working" && !clone.stale;
  const status = h("span.status", { "data-tone": tone }, label);
  const time = resumption(clone) || when(clone.updated_at);
  return titledRow(
    () => openClone(clone),
    clone.id,
    clone.title,
    isLive
      ? whereabouts(clone)
      : facts(status, checkWords(clone), clone.repository, changeCounts(clone), time),
    isLive && progressLine(state.details.get(clone.id)),
    hasEnded(clone) && endingLine(clone),
  );
}

/** What became of an ended clone, or the warning that matters more. @param {Clone} clone */
function endingLine({ warnings, outcome }) {
  const warning = warnings.find(({ code }) => code === "conflicts" || code === "no_change");
  return warning ? h("span.soft", {}, warning.text) : outcome && h("span.doing", {}, outcome);
}

/** The entries of a race share one row. @param {Clone[]} clones */
function endedRows(clones) {
  return clones.flatMap((clone) => {
    const { group } = clone;
    const entries = clones.filter((each) => each.group === group);
    if (!group || entries.length < 2) {
      return cloneRow(clone);
    }
    const winner = entries.find((each) => each.rank === 1);
    const status = h("span.status", { "data-tone": "busy" }, `Race of ${entries.length}`);
    const line = facts(status, clone.repository, winner && `${winner.agent} ranks first`);
    const open = () => go({ name: "race", group });
    return clone === entries[0] ? titledRow(open, group, clone.title, line) : [];
  });
}

/** The colour of a quota's meter. @param {number} usedPercent */
function quotaTone(usedPercent) {
  if (usedPercent >= 95) {
    return "bad";
  }
  return usedPercent >= 75 ? "warn" : "busy";
}

/** @param {Machine} machine */
function machineRow({ name, online, last_seen, free_slots, quota }) {
  const seen = last_seen ? `last seen ${when(last_seen)}` : "never seen";
  const gauges = quota.map(({ agent, used_percent: used, resets_at }) => {
    const resets = resets_at && Date.parse(resets_at) > Date.now() && `resets ${when(resets_at)}`;
    return h(
      "span.gauge",
      {},
      h("span.agent", {}, agent),
      used !== null && meter(used / 100, `Quota of ${agent}`, quotaTone(used)),
      facts(used !== null && `${Math.round(used)}%`, resets),
    );
  });
  const dot = h("span.dot", { "data-tone": online ? "good" : "quiet" });
  const heading = h(
    "span.spread",
    {},
    h("span.title", {}, dot, name),
    h("span.soft", {}, online ? `${counted(free_slots, "slot")} free` : `Offline, ${seen}`),
  );
  const advice = h("span.soft", {}, withCode("Wake it, or run `shadowclone-hub link` there."));
  return h(".row", { key: name }, h("span.grow", {}, heading, online ? gauges : advice));
}

/** @param {RaceScreen} place */
function raceScreen({ listing }) {
  const entries = [...(listing?.clones ?? [])].sort((a, b) => (a.rank ?? 9) - (b.rank ?? 9));
  const hint = entries.some((clone) => clone.rank)
    ? "Those that passed come first, then the smaller change. An agent can edit the tests, so " +
      "read the diff."
    : "Ranks come once all have ended, if the repository has a check.";
  return [
    topBar(backButton()),
    troubleNote(),
    listing
      ? [h("h1", {}, entries[0]?.title ?? "This race is archived"), h("p.soft", {}, hint)]
      : !state.trouble && loading(),
    entries.map(raceEntry),
  ];
}

/** @param {Clone} clone */
function raceEntry(clone) {
  const { report } = state.details.get(clone.id) ?? {};
  const { usage } = clone;
  const files = clone.changes && counted(clone.changes.files, "file");
  const cost = usage?.cost_usd ? `$${usage.cost_usd.toFixed(2)}` : null;
  const rank = clone.rank && h("span.rank", { title: "Rank" }, String(clone.rank));
  return h(
    "article.card.entry",
    { key: clone.id, "data-tone": clone.rank === 1 ? "busy" : undefined },
    h(".spread", {}, h("h2.title", {}, rank || null, clone.agent), statusPill(clone)),
    facts(checkWords(clone), files, changeCounts(clone), cost),
    isBusy(clone) ? progressLine(state.details.get(clone.id)) : report && h("p.clamp", {}, report),
    h(
      ".actions",
      {},
      button(".action", () => openClone(clone, "diff"), "Diff"),
      button(".action", () => openClone(clone), "Open"),
    ),
  );
}
