// A clone, a race or a machine as one row of a list.

/** @param {() => void} open @param {string} key @param {Child} mark @param {string} title @param {Child[]} lines */
function titledRow(open, key, mark, title, ...lines) {
  const words = h("span.grow", {}, h("span.title", {}, title), lines);
  return h("button.row.tall", { key, type: "button", onclick: open }, mark, words, icon("onwards"));
}

/** @param {Clone} clone */
function waitingCard(clone) {
  const [question] = questionsOf(clone);
  const count = clone.questions.length > 1 && `${clone.questions.length} questions`;
  const about = facts(clone.repository, workerAndNode(clone), count);
  return h(
    "article.card.asking",
    { key: clone.id },
    titledRow(() => openClone(clone), clone.id, null, clone.title, about),
    question && questionPanel(clone, question, false),
    offlineNote(clone),
  );
}

/** @param {Clone} clone */
function cloneRow(clone) {
  const [label, tone, mark] = statusOf(clone);
  const status = h("span.status", { "data-tone": tone }, label);
  const isWorking = clone.state === "working" && !clone.stale;
  const kind = kindOf(clone);
  return titledRow(
    () => openClone(clone),
    clone.id,
    icon(mark, tone),
    clone.title,
    isWorking ? progressLine(state.clones.get(clone.id)) : endingLines(clone),
    isWorking
      ? facts(kind, clone.repository, workerAndNode(clone))
      : facts(
          status,
          kind,
          checkWords(clone),
          lineCounts(clone.changes),
          clone.repository,
          timeOf(clone),
        ),
  );
}

/** What became of a clone, and its first warning. @param {Clone} clone */
function endingLines(clone) {
  const [warning] = clone.warnings;
  const words = clone.state === "done" || warning ? clone.outcome : (clone.reason ?? clone.outcome);
  const more = clone.warnings.length > 1 ? ` (and ${clone.warnings.length - 1} more)` : "";
  return [
    // That warning has the clone's last words.
    words && warning?.code !== "no_change" && h("span.clamp", {}, withCode(words)),
    warning && h("span.caution", {}, withCode(warning.text), more),
  ];
}

/** Only an entry that has passed can win. @param {Clone} clone */
function hasWon({ rank, checked }) {
  return rank === 1 && checked === "passed";
}

/** The entries of a race share one row. @param {Clone[]} clones */
function endedRows(clones) {
  return clones.flatMap((clone) => {
    const { group } = clone;
    const entries = clones.filter((each) => each.group === group);
    if (!group || entries.length < 2) {
      return [cloneRow(clone)];
    }
    const winner = entries.find(hasWon);
    const whole = clonesOf(here()).filter((each) => each.group === group);
    const none = whole.every(hasEnded) ? "No winner" : "Not all have ended";
    const verdict = h("span.clamp", {}, winner ? `${workerOf(winner)} ranks first` : none);
    const line = facts(`Race of ${whole.length}`, clone.repository, timeOf(clone));
    const mark = icon("race", winner ? "good" : "quiet");
    return clone === entries[0]
      ? [titledRow(() => openRace(group), group, mark, clone.title, verdict, line)]
      : [];
  });
}

/** @param {number} usedPercent */
function quotaTone(usedPercent) {
  if (usedPercent >= 95) {
    return "bad";
  }
  return usedPercent >= 75 ? "warn" : "busy";
}

/** @param {Machine} machine */
function machineRow({ name, online, last_seen, free_slots, quota }) {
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
  const seen = last_seen ? `last seen ${when(last_seen)}` : "never seen";
  const standing = online ? `${counted(free_slots, "slot")} free` : `Offline, ${seen}`;
  // While the hub does not answer, nothing is known of any machine.
  const isKnown = !state.trouble;
  const heading = h(
    "span.spread",
    {},
    h("span.title", {}, name),
    h("span.soft", {}, isKnown ? standing : "Unknown"),
  );
  const advice = h("span.soft", {}, withCode("Wake it, or run `shadowclone-hub link` there."));
  const mark = icon("machine", online && isKnown ? "good" : "quiet");
  return h(
    ".row.tall.machine",
    { key: name },
    mark,
    h("span.grow", {}, heading, isKnown && (online ? gauges : advice)),
  );
}
