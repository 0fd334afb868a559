// The tab Changes: each changed file with its patch, for all the work or for one turn.

// A larger change, or a later file, is read only when the owner unfolds it.
const UNFOLDED = { lines: 400, files: 40 };
const FILES_AT_ONCE = 300;
const FILE_MARKS = new Map([
  ["added", "New"],
  ["deleted", "Deleted"],
]);

/** @param {Clone} clone @param {Place} place */
function changesTab(clone, place) {
  const { turn, since } = place;
  const turns = viewOf(clone, { view: "turns" }, clone.updated_at).page?.turns ?? [];
  const numbers = [...new Set([...turns.map(({ number }) => number), ...(turn ? [turn] : [])])];
  /** @type {[string, string][]} */
  const spans = [["", "All changes"]];
  if (since) {
    spans.push([
      "since",
      since === "turn"
        ? "The last turn"
        : `Since ${/^\d{1,6}$/.test(since) ? "turn " : ""}${since}`,
    ]);
  }
  for (const number of numbers) {
    const isUndone = turns.some((each) => each.number === number && each.undone);
    spans.push([String(number), `Turn ${number}${isUndone ? " (undone)" : ""}`]);
  }
  const choose = (/** @type {string} */ value) =>
    adjust({ turn: Number(value) || undefined, since: undefined });
  const changes = viewOf(clone, { view: "changes", turn, since });
  const files = changes.page?.files ?? [];
  /** @param {"added" | "removed"} name */
  const sum = (name) => files.reduce((total, file) => total + (file[name] ?? 0), 0);
  const size =
    files.length > 0 &&
    facts(
      counted(files.length, "file"),
      lineCounts({ added: sum("added"), removed: sum("removed") }),
    );
  return [
    h(
      ".spread",
      {},
      picker("Which changes", spans, since ? "since" : String(turn ?? ""), choose),
      size,
    ),
    whenRead(changes, (page) => changeLists(clone, place, page)),
  ];
}

/** @param {Clone} clone @param {Place} place @param {Detail} page */
function changeLists(clone, place, page) {
  const files = page.files ?? [];
  const most = FILES_AT_ONCE * (place.pages ?? 1);
  const commits = (page.commits ?? []).map(({ commit, subject }) =>
    h(".row.slim", {}, h("span.grow", {}, subject), h("code.soft", {}, commit.slice(0, 7))),
  );
  const ignored = (page.ignored ?? []).map(({ path, files: count }) =>
    pathRow(clone, path, path, count > 1 ? "folder" : "file", count > 1 && counted(count, "file")),
  );
  const fate = "These are not on the branch. Only reports and pictures can be read here later.";
  return [
    (page.notes ?? []).map((words) => note("quiet", withCode(words))),
    files.length === 0 && emptiness("No files changed"),
    files.slice(0, most).map((file, index) => changedFile(clone, place, file, index, files.length)),
    files.length > most &&
      button(".action", () => adjust({ pages: (place.pages ?? 1) + 1 }), "Show more files"),
    ignored.length > 0 &&
      section("Ignored files", null, h(".rows", {}, ignored), h("p.soft", {}, fate)),
    commits.length > 0 && section("Commits", commits.length, h(".rows", {}, commits)),
  ];
}

/** @param {Clone} clone @param {Place} place @param {ChangedFile} file @param {number} index @param {number} count */
function changedFile(clone, place, file, index, count) {
  const { path, old_path, status, generated, binary } = file;
  const isLarge = (file.added ?? 0) + (file.removed ?? 0) > UNFOLDED.lines;
  const isDull = generated || status === "deleted" || isLarge || index >= UNFOLDED.files;
  const isOpen = place.unfolded?.[`/${path}`] ?? !isDull;
  const id = `file-${index}`;
  const fold = () => {
    adjust({ unfolded: { ...place.unfolded, [`/${path}`]: !isOpen } });
    document.getElementById(id)?.scrollIntoView({ block: "nearest" });
  };
  const next = () => document.getElementById(`file-${index + 1}`)?.scrollIntoView();
  const cut = path.lastIndexOf("/") + 1;
  const name = h("span.path", {}, h("span.folder", {}, path.slice(0, cut)), path.slice(cut));
  const marks = facts(
    lineCounts(file),
    FILE_MARKS.get(status),
    old_path && `From ${old_path}`,
    generated && "Generated",
    binary && "Binary",
  );
  const heading = h(
    "button.row",
    { type: "button", "aria-expanded": isOpen, onclick: fold },
    icon(isOpen ? "down" : "onwards"),
    h("span.grow", {}, name, marks),
  );
  const whole =
    status !== "deleted" &&
    iconButton("file", "Show the whole file", () => openFile(clone, path, place.turn));
  return h(
    "article.file",
    { key: path, id },
    h(
      ".file-bar",
      {},
      heading,
      isOpen && whole,
      isOpen && index < count - 1 && iconButton("next", "Next file", next),
    ),
    isOpen && fileChange(clone, place, file, id),
  );
}

/** @param {Clone} clone @param {Place} place @param {ChangedFile} file @param {string} id of its element */
function fileChange(clone, place, file, id) {
  const { path, binary, status } = file;
  const { turn, since } = place;
  const element = document.getElementById(id);
  // While the agent works, only a patch that is in sight is read at every poll.
  const isWatched = isLive(clone) && element && isOnScreen(element);
  const work = isWatched ? versionOf(clone) : [clone.updated_at, clone.commit];
  const version = JSON.stringify([file, work]);
  if (binary) {
    /** @param {Detail} page */
    const show = ({ picture, text }) =>
      picture ? h("img.picture", { src: picture, alt: path }) : h("p.hunk", {}, text);
    return (
      status !== "deleted" && whenRead(viewOf(clone, { view: "file", path, turn }, version), show)
    );
  }
  return whenRead(viewOf(clone, { view: "diff", path, turn, since }, version), ({ text }) =>
    codeLines(clone, place, path, text ?? "", linesOfPatch),
  );
}
