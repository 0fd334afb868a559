// The four screens: the board, a race, a clone, and a clone's small card.

// What an inline board shows before "Show all", so that it stays about 500 px tall.
const INLINE = { questions: 1, rows: 4, machines: 2 };
const TABS = { summary: "Summary", changes: "Changes", diff: "Diff", file: "Files", log: "Log" };
const PULL_REQUEST = /^https:\/\/[\w.-]+\/[\w.-]+\/[\w.-]+\/pull\/\d+$/;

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

/** @param {Child} start */
function topBar(start) {
  const again = () => {
    const place = here();
    if (place?.name === "clone") {
      place.page = undefined;
    }
    return refreshNow();
  };
  const paused = state.paused && h("span.soft", {}, "Paused");
  return h("header", {}, start, h("span.end", {}, paused, iconButton("refresh", "Refresh", again)));
}

function backButton() {
  return button(".back", goBack, icon("back"), "Back");
}

function troubleNote() {
  return state.trouble && note("bad", withCode(state.trouble));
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
  const [working, rest] = [fit(busy), fit(ended)];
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
    isCut
      ? button(".action", expand, leftOut ? `Show ${leftOut} more` : "Show all machines")
      : listing.cursor && button(".action", older, "Show older"),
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
  const [title, advice] = isFiltered
    ? ["No clone matches", "Clear the filter to see them all."]
    : repository
      ? ["No clones yet", `Ask in the chat: “Start a clone on ${repository} to fix the tests.”`]
      : ["Add a repository", withCode("On its machine, run `shadowclone-hub repo add PATH`")];
  return h(".empty", {}, logo(), h("h2", {}, title), h("p", {}, advice));
}

/** @param {Clone} clone @param {Child[]} more */
function whereabouts(clone, ...more) {
  return facts(clone.repository, `${clone.agent} on ${clone.node}`, ...more);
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
    isLive ? whereabouts(clone) : facts(status, clone.repository, changeCounts(clone), time),
    isLive && progressLine(state.details.get(clone.id)),
  );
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

/** @param {Machine} machine */
function machineRow({ name, online, last_seen, free_slots, quota }) {
  const seen = last_seen ? `last seen ${when(last_seen)}` : "never seen";
  const gauges = quota.map(({ agent, used_percent: used, resets_at }) => {
    const tone = (used ?? 0) >= 95 ? "bad" : (used ?? 0) >= 75 ? "warn" : "busy";
    const resets = resets_at && Date.parse(resets_at) > Date.now() && `resets ${when(resets_at)}`;
    return h(
      "span.gauge",
      {},
      h("span.agent", {}, agent),
      used !== null && meter(used / 100, `Quota of ${agent}`, tone),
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
  const { check, report, usage } = state.details.get(clone.id) ?? {};
  const files = clone.changes && counted(clone.changes.files, "file");
  const cost = usage?.cost_usd ? `$${usage.cost_usd.toFixed(2)}` : null;
  const rank = clone.rank && h("span.rank", { title: "Rank" }, String(clone.rank));
  return h(
    "article.card.entry",
    { key: clone.id, "data-tone": clone.rank === 1 ? "busy" : undefined },
    h(".spread", {}, h("h2.title", {}, rank || null, clone.agent), statusPill(clone)),
    facts(
      check && (check.passed ? "Check passed" : "Check failed"),
      files,
      changeCounts(clone),
      cost,
    ),
    isBusy(clone) ? progressLine(state.details.get(clone.id)) : report && h("p.clamp", {}, report),
    h(
      ".actions",
      {},
      button(".action", () => openClone(clone, "diff"), "Diff"),
      button(".action", () => openClone(clone), "Open"),
    ),
  );
}

/** @param {Clone} clone @param {boolean} inFull */
function cloneHeading(clone, inFull) {
  const kind = clone.kind !== "change" && clone.kind;
  const reason = clone.reason && clone.state !== "waiting" && clone.reason;
  const time = resumption(clone) || when(clone.updated_at);
  return [
    h(".heading", {}, h("h1", {}, clone.title), whereabouts(clone, kind)),
    h(".standing", {}, statusPill(clone), facts(changeCounts(clone), time)),
    offlineNote(clone),
    reason && note(statusOf(clone).tone === "bad" ? "bad" : "quiet", reason),
    isBusy(clone) && !clone.stale && h(".grow", {}, progressLine(clone)),
    clone.questions
      .slice(0, inFull ? undefined : 1)
      .map((question) =>
        h(
          ".card",
          { key: question.id, "data-tone": "warn" },
          questionPanel(clone, question, inFull),
        ),
      ),
  ];
}

/** @param {CloneScreen} place */
function cardScreen(place) {
  const { clone, page } = place;
  const all = button(".action", () => go({ name: "board", filter: {}, pages: 1 }), "All clones");
  if (!clone) {
    return state.trouble ? [troubleNote(), all] : loading();
  }
  return [
    cloneHeading(clone, false),
    troubleNote(),
    outcomeNote(clone.id),
    page?.picture
      ? fileView(place, page)
      : hasEnded(clone) && clone.report && h("p.clamp", {}, clone.report),
    h(
      ".actions",
      {},
      all,
      button(".action", () => openClone(clone), "Open"),
    ),
    state.paused && h("p.soft", {}, "Paused. Tap to refresh."),
  ];
}

/** @param {CloneScreen} place */
function cloneScreen(place) {
  const { clone, id, node, view, path } = place;
  const bar = topBar(backButton());
  if (!clone) {
    return [bar, troubleNote() || loading()];
  }
  if (path) {
    const whole = () => go({ name: "clone", id, node, view: "file", path });
    return [
      bar,
      view === "file" && h("h1.path", {}, path),
      offlineNote(clone) || troubleNote() || pageView(place),
      view === "diff" && button(".action", whole, "Show the whole file"),
    ];
  }
  const tabs = Object.entries(TABS).map(([name, label]) => {
    const onclick = () => go({ name: "clone", id, node, view: name, clone }, { replace: true });
    return h(
      "button",
      { type: "button", role: "tab", "aria-selected": name === view, onclick },
      label,
    );
  });
  return [
    bar,
    cloneHeading(clone, true),
    !clone.stale && cloneActions(clone),
    state.outcome?.at !== "send" && outcomeNote(id),
    !clone.stale && h("nav", { role: "tablist" }, tabs),
    troubleNote(),
    h(".view", { role: "tabpanel" }, view === "summary" ? summaryView(clone) : pageView(place)),
    allows(clone, "send") && composer(clone),
  ];
}

/** @param {Clone} clone */
function cloneActions(clone) {
  const { group, pull_request: url } = clone;
  /** @param {string} operation @param {string} done @param {string} deed */
  const write = (operation, done, deed) => (/** @type {string} */ key) =>
    act(clone, key, { done, deed }, () => writeTo(clone, operation));
  /** @param {string} key */
  const confirmFirst = (key) => {
    state.confirming = key;
    draw();
  };
  /** @param {string} question @param {Shape} yes */
  const confirmation = (question, yes) => {
    const no = button(".action", () => confirmFirst(""), "Cancel");
    return h(".card.confirm", {}, h("p", {}, question), h(".actions", {}, no, yes));
  };
  if (state.confirming === "stop" && allows(clone, "stop")) {
    const stop = write("stop", "Stopped.", "stopped it");
    const question = "Stop this clone? Its work is saved, and a message makes it go on.";
    return confirmation(question, writeButton(".danger", "stop", "Stop it", stop));
  }
  if (state.confirming === "publish" && allows(clone, "publish")) {
    const publish = write("publish", "Published.", "published it");
    const question =
      "Push its branch and open a draft pull request? Its code then runs in your CI.";
    return confirmation(question, writeButton(".primary", "publish", "Publish it", publish));
  }
  const archive = write("archive", "Archived. A message brings it back.", "archived it");
  return h(
    ".actions",
    {},
    group && button(".action", () => go({ name: "race", group }), "Compare"),
    allows(clone, "stop") && writeButton("", "stop", "Stop", confirmFirst),
    allows(clone, "archive") && writeButton("", "archive", "Archive", archive),
    url &&
      PULL_REQUEST.test(url) &&
      button(".action", () => tryHost("ui/open-link", { url }), "Pull request"),
    allows(clone, "publish") && writeButton(".primary", "publish", "Publish", confirmFirst),
  );
}

/** @param {Clone} clone */
function composer(clone) {
  const photos = state.photos.get(clone.id) ?? [];
  const thumbnails = photos.map((photo) => {
    const remove = () => {
      state.photos.set(
        clone.id,
        photos.filter((each) => each !== photo),
      );
      draw();
    };
    return h(
      ".thumbnail",
      { key: photo.name },
      h("img", { src: photo.url, alt: "Your photo" }),
      !photo.attached && !state.running && iconButton("cross", "Remove the photo", remove),
    );
  });
  const picker = h("input", {
    type: "file",
    accept: "image/*",
    onchange: (/** @type {{target: HTMLInputElement}} */ { target }) => {
      addPhotos(clone, [...(target.files ?? [])]);
      target.value = "";
    },
  });
  const ready = photos.length > 0 || Boolean(state.drafts.get(clone.id)?.trim());
  return h(
    ".composer",
    {},
    draftField(clone.id, hasEnded(clone) ? "Give it more to do" : "Tell it more"),
    photos.length > 0 && h(".thumbnails", {}, thumbnails),
    h(
      ".actions",
      {},
      h("label.action", {}, icon("photo"), "Photo", picker),
      writeButton(".primary", "send", "Send", (key) => send(clone, key), ready),
    ),
    state.outcome?.at === "send" && outcomeNote(clone.id),
  );
}
