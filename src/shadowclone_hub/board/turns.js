// The tab Turns: what each turn did, and the way back to it.

/** @param {Clone} clone */
function turnsTab(clone) {
  return whenRead(
    viewOf(clone, { view: "turns" }, `${clone.updated_at} ${clone.state}`),
    ({ turns, text }) => {
      const all = turns ?? [];
      const present = all.filter(({ undone }) => !undone).at(-1);
      const toStart = writeButton("", clone, "Go back to the start", () => askToUndo(clone, 0), {
        mark: "undo",
      });
      const whole = h(
        "details.card",
        {},
        h("summary", {}, "Every report in full"),
        h("p.prose", {}, text),
      );
      return [
        all.length === 0 && emptiness("It has had no turn yet"),
        [...all].reverse().map((turn) => turnCard(clone, turn, turn === present)),
        all.some(({ report_cut }) => report_cut) && whole,
        present && allows(clone, "undo") && toStart,
      ];
    },
  );
}

/** @param {Clone} clone @param {Turn} turn @param {boolean} isPresent */
function turnCard(clone, turn, isPresent) {
  const { number, agent, ended_at, report, undone } = turn;
  const mayGo = allows(clone, "undo") && !isPresent && turn.commit;
  const standing = undone
    ? pill("quiet", "Undone")
    : isPresent && pill("busy", ended_at || hasEnded(clone) ? "Latest" : "Under way");
  const look = () => showTab("changes", { turn: number, since: undefined });
  return h(
    "article.card.turn",
    { key: number },
    h(".spread", {}, h("h2.title", {}, `Turn ${number}`), standing),
    facts(agent, checkWords(turn), spent(turn.usage), ended_at && when(ended_at)),
    report && markdown(report),
    h(
      ".actions",
      {},
      button(".action.small", look, "Its changes"),
      mayGo &&
        writeButton(".small", clone, undone ? "Go forward to here" : "Go back to here", () =>
          askToUndo(clone, number),
        ),
    ),
  );
}
