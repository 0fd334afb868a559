// A clone's folders, files and pictures, and its log.

const ZOOMS = [1, 2, 4];

/** @param {Clone} clone @param {string} path @param {number} [turn] */
function openFile({ id, node }, path, turn) {
  go({ name: "file", id, node, path, turn });
}

/** @param {Clone} clone @param {string} path @param {string} label @param {IconName} mark @param {Child} [aside] */
function pathRow(clone, path, label, mark, aside) {
  const name = h("span.grow.path", {}, label);
  const tone = mark === "folder" ? "busy" : "quiet";
  return button(
    ".row.slim",
    () => openFile(clone, path),
    icon(mark, tone),
    name,
    h("span.soft", {}, aside),
    icon("onwards"),
  );
}

/** @param {string} text @returns {PatchLine[]} */
function linesOfFile(text) {
  const lines = text.replace(/\n$/, "").split("\n");
  return lines.map((line, index) => ({ sign: " ", number: index + 1, text: line }));
}

/** What is at a path, or in the top folder. @param {Clone} clone @param {Place} place @param {string} [path] */
function contentAt(clone, place, path) {
  return whenRead(
    viewOf(clone, { view: "file", path, turn: path && place.turn }),
    ({ entries, picture, text }) => {
      if (picture) {
        return zoomable(place, picture);
      }
      if (entries?.length) {
        return folderRows(clone, path ? path.replace(/\/?$/, "/") : "", entries);
      }
      if (entries || !text) {
        return emptiness("There is nothing in it");
      }
      const source = () => h(".file", {}, codeLines(clone, place, path ?? "", text, linesOfFile));
      if (!/\.(md|markdown)$/i.test(path ?? "")) {
        return source();
      }
      const { asSource = false } = place;
      const forms = [
        chip("Formatted", !asSource, () => adjust({ asSource: false })),
        chip("Source", asSource, () => adjust({ asSource: true })),
      ];
      return [h(".chips", {}, forms), asSource ? source() : h(".card", {}, markdown(text))];
    },
  );
}

/** @param {Clone} clone @param {string} folder @param {FolderEntry[]} entries */
function folderRows(clone, folder, entries) {
  const isFolder = (/** @type {FolderEntry} */ entry) => Number(entry.kind === "folder");
  const rows = [...entries]
    .sort((one, other) => isFolder(other) - isFolder(one))
    .map(({ name, kind }) =>
      pathRow(
        clone,
        folder + name,
        name,
        kind === "folder" ? "folder" : "file",
        kind === "link" && "Link",
      ),
    );
  return h(".rows", {}, rows);
}

/** @param {Place} place @param {string} picture */
function zoomable({ path, zoom = 1 }, picture) {
  const sizes = ZOOMS.map((each) =>
    chip(each === 1 ? "Fit" : `${each}×`, each === zoom, () => adjust({ zoom: each })),
  );
  const style = zoom > 1 ? { width: `${100 * zoom}%`, "max-width": "none" } : undefined;
  const onclick = () => adjust({ zoom: zoom > 1 ? 1 : 2 });
  const shown = h("img.picture", { src: picture, alt: path ?? "", style, onclick });
  return [h(".chips", {}, sizes), h(".file.scrolls", { tabindex: 0 }, shown)];
}

/** @param {Clone} clone */
function logTab(clone) {
  const log = viewOf(clone, { view: "log" });
  return whenRead(log, ({ text, lacksStart }) => [
    lacksStart && button(".action", () => readFurther(log), "Show the earlier lines"),
    text ? h("pre.card.log", {}, text) : emptiness("Its log is empty"),
  ]);
}
