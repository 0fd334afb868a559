// One file's patch, with line numbers. A tap on a line comments on it.

const HUNK = /^@@ -(\d+)(?:,\d+)? \+(\d+)/;
// What git says before a hunk that the file's heading does not.
const PATCH_REMARK = /^(old mode|new mode|new file mode 1(?!00644)|Binary files)/;

/** Read the hunks of a patch. File names come from the view `changes`. @param {string} text */
function linesOfPatch(text) {
  /** @type {PatchLine[]} */
  const lines = [];
  let old = 0;
  let now = 0;
  let inHunk = false;
  for (const line of text.replace(/\n$/, "").split("\n")) {
    const hunk = HUNK.exec(line);
    const sign = line.charAt(0);
    inHunk = Boolean(hunk) || (inHunk && !line.startsWith("diff --git "));
    if (hunk) {
      old = Number(hunk[1]);
      now = Number(hunk[2]);
    }
    if (inHunk && (sign === " " || sign === "+" || sign === "-")) {
      lines.push({ sign, number: sign === "-" ? old : now, text: line.slice(1) });
      old += sign === "+" ? 0 : 1;
      now += sign === "-" ? 0 : 1;
    } else if (line && (inHunk || PATCH_REMARK.test(line))) {
      lines.push({ sign: "@", number: 0, text: line });
    }
  }
  markEdits(lines);
  return lines;
}

/** Where some lines replace as many others, mark the part of each that differs. @param {PatchLine[]} lines */
function markEdits(lines) {
  const signs = lines.map(({ sign }) => sign).join("");
  for (const { index, 1: removed = "", 2: added = "" } of signs.matchAll(/(-+)(\+*)/g)) {
    for (let at = index; added.length === removed.length && at < index + added.length; at++) {
      markEdit(
        /** @type {PatchLine} */ (lines[at]),
        /** @type {PatchLine} */ (lines[at + added.length]),
      );
    }
  }
}

/** @param {PatchLine} before @param {PatchLine} after */
function markEdit(before, after) {
  const words = (/** @type {string} */ text) => text.match(/[\p{L}\p{N}_]+|./gsu) ?? [];
  const old = words(before.text);
  const now = words(after.text);
  /** @param {string[]} one @param {string[]} other */
  const common = (one, other) => {
    const count = one.findIndex((word, at) => word !== other[at]);
    return count < 0 ? one : one.slice(0, count);
  };
  const start = common(old, now);
  const end = common(old.slice(start.length).reverse(), now.slice(start.length).reverse());
  const kept = { start: start.join("").length, end: end.join("").length };
  if (kept.start + kept.end > Math.max(before.text.length, after.text.length) / 3) {
    before.kept = kept;
    after.kept = kept;
  }
}

/** @param {PatchLine} line @param {(() => void) | false} onclick */
function lineShape({ sign, number, text, kept }, onclick) {
  if (sign === "@") {
    return h(".hunk", {}, text);
  }
  const end = text.length - (kept?.end ?? 0);
  const code = kept
    ? [text.slice(0, kept.start), h("mark", {}, text.slice(kept.start, end)), text.slice(end)]
    : text;
  // A tap that ends a selection is for copying.
  const tapped = onclick ? () => getSelection()?.isCollapsed !== false && onclick() : undefined;
  const label = `Comment on ${sign === "-" ? "removed " : ""}line ${number}`;
  const gutter = onclick
    ? h("button.number", { type: "button", "aria-label": label }, String(number))
    : h("span.number", {}, String(number));
  const tag = { "+": "ins", "-": "del" }[sign] ?? "span";
  // A line that wraps goes on below its own start.
  const indent = text.match(/^[ \t]*/)?.[0].replaceAll("\t", "  ").length;
  const words = h(`${tag}.text`, { style: { "--indent": String(indent) } }, code);
  return h(".line", { "data-sign": sign, onclick: tapped }, gutter, words);
}

/**
 * The agent is shown the line of that number as it is now, so any other line is named in words.
 * @param {string} path @param {PatchLine} line @param {number | undefined} turn @param {string} text
 */
function commentOn(path, { sign, number }, turn, text) {
  if (sign !== "-" && !turn) {
    return { path, line: number, text };
  }
  const which = `${sign === "-" ? "the removed " : ""}line ${number}${turn ? ` in the changes of turn ${turn}` : ""}`;
  return { path, line: null, text: `About ${which}: ${text}` };
}

/** @param {Clone} clone @param {string} spot @param {(text: string) => LineComment} make */
function commentEditor(clone, spot, make) {
  const key = `comment ${clone.id} ${spot}`;
  const text = draftOf(key).trim();
  const close = () => {
    state.drafts.delete(key);
    adjust({ commenting: undefined });
  };
  const add = () => {
    addComments(clone.id, [{ ...make(text), spot }]);
    close();
  };
  const keep = h(
    "button.action.primary",
    { type: "button", disabled: !text, onclick: add },
    "Add comment",
  );
  const field = draftField(key, "Your comment", { ref: takeFocus, maxlength: 4000 });
  return h(".editor", {}, field, h(".actions", {}, button(".action", close, "Cancel"), keep));
}

/**
 * Lines of a patch or of a file, each with the comments that wait at it.
 * @param {Clone} clone
 * @param {Place} place
 * @param {string} path
 * @param {string} text
 * @param {(text: string) => PatchLine[]} read
 */
function codeLines(clone, { turn, commenting }, path, text, read) {
  const mayComment = allows(clone, "send");
  const comments = commentsFor(clone.id).filter((each) => each.path === path);
  const editing = commenting?.endsWith(` ${path}`) && [
    commenting,
    draftOf(`comment ${clone.id} ${commenting}`),
  ];
  const make = () => {
    const lines = read(text);
    const digits = String(lines.at(-1)?.number || lines.at(-2)?.number || 0).length;
    const rows = lines.map((line) => {
      const spot = `${turn ?? 0} ${line.sign === "-" ? "-" : ""}${line.number} ${path}`;
      return [
        lineShape(line, mayComment && (() => adjust({ commenting: spot }))),
        comments.filter((each) => each.spot === spot).map((each) => pendingComment(clone.id, each)),
        spot === commenting &&
          commentEditor(clone, spot, (words) => commentOn(path, line, turn, words)),
      ];
    });
    return h(".lines", { style: { "--digits": Math.max(2, digits) } }, rows);
  };
  return remembered(
    JSON.stringify([clone.id, path, turn, mayComment, comments, editing]) + text,
    make,
  );
}
