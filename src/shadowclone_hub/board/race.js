// A race: its entries side by side.

/** @param {string} group */
function openRace(group) {
  go({ name: "race", filter: { search: group } });
}

/** @param {Place} place @returns {ScreenParts} */
function raceScreen(place) {
  const entries = clonesOf(place)
    .filter(({ group }) => group === place.filter?.search)
    .sort((one, other) => (one.rank ?? 9) - (other.rank ?? 9));
  const [first] = entries;
  if (!first) {
    return { top: topBar("Race"), body: !state.trouble && loading() };
  }
  let hint = "Ranks come once all have ended, if the repository has a check.";
  if (entries.some(hasWon)) {
    hint =
      "Those that passed come first, then the smaller change. An agent can edit the tests, so read the diff.";
  } else if (entries.every((clone) => hasEnded(clone) && clone.checked !== "passed")) {
    hint = "No entry has passed a check, so there is no winner.";
  }
  return {
    top: topBar(`Race of ${entries.length}`),
    body: [
      h(".heading", {}, h("h1", {}, first.title), h("p.soft", {}, hint)),
      entries.map(raceEntry),
    ],
  };
}

/** @param {Clone} clone */
function raceEntry(clone) {
  const { changes, rank } = clone;
  const name = h(
    "h2.title",
    {},
    rank !== null && h("span.rank", { title: "Rank" }, String(rank)),
    workerOf(clone),
  );
  return h(
    hasWon(clone) ? "article.card.winner" : "article.card",
    { key: clone.id },
    h(".spread", {}, name, statusPill(clone)),
    facts(
      checkWords(clone),
      changes && counted(changes.files, "file"),
      lineCounts(changes),
      spent(clone.usage),
    ),
    isLive(clone) ? progressLine(state.clones.get(clone.id)) : endingLines(clone),
    h(
      ".actions",
      {},
      button(".action.small", () => openClone(clone, { tab: "changes" }), "Changes"),
      button(".action.small", () => openClone(clone), "Open"),
    ),
  );
}
