// One clone: its own screen, and its small card.

const TABS = { summary: "Summary", changes: "Changes", diff: "Diff", file: "Files", log: "Log" };
const PULL_REQUEST = /^https:\/\/[\w.-]+\/[\w.-]+\/[\w.-]+\/pull\/\d+$/;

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
  if (view === "report" || view === "turns") {
    return [bar, h("h1", {}, clone.title), offlineNote(clone) || troubleNote() || pageView(place)];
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
    url && PULL_REQUEST.test(url) && button(".action", () => host.openLink(url), "Pull request"),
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
