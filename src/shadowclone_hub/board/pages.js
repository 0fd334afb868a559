// A clone's views: its summary, changes, diff, files and log.

// How the list of a very large folder ends. In a folder, a symlink's name ends in "@".
const AND_MORE = /^and [\d,]+ more$/;

/** @param {Clone} clone */
function summaryView(clone) {
  const { progress = [], messages = [], check, usage, base } = clone;
  const steps = progress.map(({ text, done }) =>
    h(
      "li",
      { "data-done": done },
      h("span.checkbox", {}, done && icon("tick")),
      h("span", {}, text),
    ),
  );
  const said = messages.map(({ text, delivered }) =>
    h("p.prose.bubble", {}, text, !delivered && h("span.soft", {}, "\nNot delivered yet")),
  );
  const behind = clone.behind ? `, ${counted(clone.behind, "commit")} behind` : "";
  const cost = usage?.cost_usd ? `, $${usage.cost_usd.toFixed(2)}` : "";
  const about = Object.entries({
    Id: clone.id,
    Branch: clone.branch,
    Base: base && `${base.ref}${behind}`,
    From: clone.from,
    Model: clone.model,
    Mode: clone.mode,
    Usage: usage && `${counted(usage.input_tokens + usage.output_tokens, "token")}${cost}`,
  }).map(([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value)));
  const more = [
    clone.report?.endsWith("[cut]") &&
      button(".action", () => openClone(clone, "report"), "The whole report"),
    button(".action", () => openClone(clone, "turns"), "Every turn"),
  ];
  return [
    clone.report && section("Report", h("p.prose", {}, clone.report), h(".actions", {}, more)),
    steps.length > 0 && section("Progress", h("ul.steps", {}, steps)),
    check &&
      section("Check", checkPill(check), !check.passed && h("pre.code", {}, check.output ?? "")),
    clone.task && section("Task", h("p.prose", {}, clone.task)),
    said.length > 0 && section("Messages", said),
    section("About", h("dl", {}, about)),
  ];
}

/** @param {{passed: boolean}} check */
function checkPill({ passed }) {
  const tone = passed ? "good" : "bad";
  return h("span.pill", { "data-tone": tone }, passed ? "Check passed" : "Check failed");
}

/** @param {CloneScreen} place @param {string} view @param {string} path @param {Child} [aside] */
function pathRow({ id, node }, view, path, aside, label = path) {
  const open = () => go({ name: "clone", id, node, view, path });
  return button(".row.slim", open, h("span.path", {}, label), aside, icon("onwards"));
}

/** The names in a folder's listing, which are its indented lines. @param {string} text */
function namesInFolder(text) {
  const indented = text.split("\n").filter((line) => line.startsWith("  "));
  return indented.map((line) => line.slice(2));
}

/** @param {CloneScreen} place @param {ChangedFile} file */
function changedFileRow(place, { path, old_path, added, removed }) {
  const label = old_path ? `${old_path} → ${path}` : path;
  const isBinary = added === null || removed === null;
  return isBinary
    ? pathRow(place, "file", path, null, label)
    : pathRow(place, "diff", path, lineCounts(added, removed), label);
}

/** @param {ListedCommit} listed */
function commitRow({ commit, subject }) {
  return h(".row.slim", {}, h("span.grow", {}, subject), h("code.soft", {}, commit.slice(0, 7)));
}

/** @param {CloneScreen} place @param {Detail} page */
function changesView(place, page) {
  const notes = (page.notes ?? []).map((words) => h("p.soft", {}, words));
  const commits = (page.commits ?? []).map(commitRow);
  const files = (page.files ?? []).map((file) => changedFileRow(place, file));
  const ignored = (page.ignored ?? []).map(({ path, files: count }) =>
    pathRow(place, "file", path, count > 1 && h("span.soft", {}, counted(count, "file"))),
  );
  const fate = "These are not on the branch. Only reports and pictures outlive the workspace.";
  return [
    notes,
    commits.length > 0 && section("Commits", h(".rows", {}, commits)),
    files.length > 0 && section("Files", h(".rows", {}, files)),
    files.length === 0 && !page.cursor && h("p.soft", {}, "No files changed."),
    ignored.length > 0 && section("Ignored files", h(".rows", {}, ignored), h("p.soft", {}, fate)),
  ];
}

/** @param {string} text */
function diffView(text) {
  /** @type {{path: string, lines: Shape[], inHunk: boolean}[]} */
  const files = [];
  for (const line of text.replace(/\n$/, "").split("\n")) {
    const file = files.at(-1);
    const isHeader = line.startsWith("diff --git ");
    if (isHeader || !file) {
      const lines = isHeader ? [] : [h("span.line", {}, line)];
      const path = isHeader ? line.replace(/^.*? "?b\/(.*?)"?$/, "$1") : "";
      files.push({ path, lines, inHunk: false });
    } else if (file.inHunk || !/^(index|---|\+\+\+|new file mode 100644)( |$)/.test(line)) {
      file.inHunk ||= line.startsWith("@@");
      const shape = { "+": "ins.line", "-": "del.line", "@": "span.line.hunk" }[line.charAt(0)];
      file.lines.push(h(shape ?? "span.line", {}, line || " "));
    }
  }
  return files.map(({ path, lines }) =>
    h(".file", {}, path && h("h3.path", {}, path), h("pre.diff", {}, lines)),
  );
}

/** @param {CloneScreen} place @param {Detail} page */
function fileView(place, { text, picture }) {
  if (picture) {
    return h("img.picture", { src: picture, alt: place.path ?? "" });
  }
  const parent = place.path ?? "";
  const isFolder = parent === "" || parent.endsWith("/");
  const names = isFolder ? namesInFolder(text ?? "") : [];
  if (names.length === 0) {
    return h("pre.code", {}, text);
  }
  const rows = names.map((name) =>
    AND_MORE.test(name)
      ? h(".row.slim", {}, name)
      : pathRow(place, "file", parent + name.replace(/@$/, ""), null, name),
  );
  return h(".rows", {}, rows);
}

/** @param {CloneScreen} place */
function pageView(place) {
  const { page, view } = place;
  if (!page) {
    return !state.trouble && !place.clone?.stale && loading();
  }
  const text = page.text ?? "";
  if (!text && !page.picture) {
    const isOfChanges = view === "diff" || view === "changes";
    return h("p.soft", {}, isOfChanges ? "Nothing has changed." : "There is nothing in it.");
  }
  const more = page.cursor && button(".action", () => readOn(place, page), "Show more");
  switch (view) {
    case "changes":
      return [changesView(place, page), more];
    case "diff":
      return [diffView(text), more];
    case "file":
      return [fileView(place, page), more];
    case "turns":
      return [h("p.prose", {}, text), more];
    case "report":
      return [h("p.prose", {}, text), more || (place.clone && answersToLong(place.clone, text))];
    default:
      return h("pre.code", {}, text);
  }
}

/** @param {CloneScreen} place @param {Detail} page */
async function readOn(place, page) {
  try {
    const next = await readPage(place, page.cursor ?? undefined);
    if (place.page === page) {
      place.page = joined(page, next);
    }
  } catch (error) {
    state.trouble = messageOf(error);
  }
  draw();
}

/** One page that holds all of two. @param {Detail} page @param {Detail} next @returns {Detail} */
function joined(page, next) {
  return {
    ...next,
    text: `${page.text}${next.text}`,
    notes: [...(page.notes ?? []), ...(next.notes ?? [])],
    commits: [...(page.commits ?? []), ...(next.commits ?? [])],
    files: [...(page.files ?? []), ...(next.files ?? [])],
    ignored: [...(page.ignored ?? []), ...(next.ignored ?? [])],
  };
}

function loading() {
  const bars = [1, 2, 3].map(() => h("span", {}));
  return h(".loading", { role: "status", "aria-label": "Loading" }, bars);
}
