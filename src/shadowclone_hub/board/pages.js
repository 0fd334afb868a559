// A clone's views: its summary, changes, diff, files and log.

// How the list of a very large folder ends. In a folder, a link's name ends in "@".
const AND_MORE = /^and [\d,]+ more$/;

/** @param {Clone} clone */
function summaryView(clone) {
  const { progress = [], messages = [], check, usage, base } = clone;
  const steps = progress.map(({ text, done }) =>
    h("li", { "data-done": done }, h("span.box", {}, done && icon("tick")), h("span", {}, text)),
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
    Mode: clone.mode,
    Usage: usage && `${counted(usage.input_tokens + usage.output_tokens, "token")}${cost}`,
  }).map(([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value)));
  return [
    clone.report && section("Report", h("p.prose", {}, clone.report)),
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

/** Headings stand at the margin, and their entries are indented. @param {string} text */
function underHeadings(text) {
  /** @type {{heading: string, entries: string[]}[]} */
  const groups = [];
  for (const line of text.split("\n").filter(Boolean)) {
    const last = groups.at(-1);
    if (last && line.startsWith("  ")) {
      last.entries.push(line.slice(2));
    } else {
      groups.push({ heading: line, entries: [] });
    }
  }
  return groups;
}

/** @param {CloneScreen} place @param {string} text */
function changesView(place, text) {
  /** @param {string} heading @param {string} entry */
  const row = (heading, entry) => {
    const [, added, removed, path] = entry.match(/^(?:\+(\d+) -(\d+)|binary) (.+)$/) ?? [];
    if (heading.startsWith("Files") && path) {
      return added && removed
        ? pathRow(place, "diff", path, lineCounts(added, removed))
        : pathRow(place, "file", path);
    }
    if (heading.startsWith("Ignored")) {
      return pathRow(place, "file", entry);
    }
    const [, commit, subject = entry] = entry.match(/^([0-9a-f]{7,}) (.*)$/) ?? [];
    return h(".row.slim", {}, h("span.grow", {}, subject), h("code.soft", {}, commit?.slice(0, 7)));
  };
  return underHeadings(text).map(({ heading, entries }) => {
    const rows = entries.map((entry) => row(heading, entry));
    if (heading.startsWith("Ignored")) {
      const fate = "These are not saved to the branch, and go with the workspace.";
      return section("Ignored files", h(".rows", {}, rows), h("p.soft", {}, fate));
    }
    return rows.length
      ? section(heading.replace(/:$/, ""), h(".rows", {}, rows))
      : h("p.soft", {}, heading);
  });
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
  const [folder] = parent === "" || parent.endsWith("/") ? underHeadings(text ?? "") : [];
  if (!folder?.entries.length) {
    return h("pre.code", {}, text);
  }
  const rows = folder.entries.map((name) =>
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
      return [changesView(place, text), more];
    case "diff":
      return [diffView(text), more];
    case "file":
      return [fileView(place, page), more];
    default:
      return h("pre.code", {}, text);
  }
}

/** @param {CloneScreen} place @param {Detail} page */
async function readOn(place, page) {
  try {
    const next = await readPage(place, page.cursor ?? undefined);
    if (place.page === page) {
      place.page = { ...next, text: `${page.text}${next.text}` };
    }
  } catch (error) {
    state.trouble = messageOf(error);
  }
  draw();
}

function loading() {
  const bars = [1, 2, 3].map(() => h("span", {}));
  return h(".loading", { role: "status", "aria-label": "Loading" }, bars);
}
