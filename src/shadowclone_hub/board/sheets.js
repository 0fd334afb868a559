// A sheet lies over the screen, for a menu or for the second tap that a write takes.

/** @param {Sheet | null} sheet */
function showSheet(sheet) {
  state.sheet = sheet;
  draw();
}

/** @param {HTMLDialogElement | null} dialog */
function makeModal(dialog) {
  queueMicrotask(() => dialog?.isConnected && dialog.showModal());
}

/** @param {Sheet} sheet */
function sheetShape(sheet) {
  const { title, body } = sheet();
  const close = () => showSheet(null);
  const heading = h(".bar", {}, h("h2.name", {}, title), iconButton("cross", "Close", close));
  const content = h(".sheet", { tabindex: -1, autofocus: true }, heading, body);
  if (!fillsWindow()) {
    // A card in a chat may be too short to hold one, or too tall for it to be in sight.
    return h(".card", { role: "dialog", "aria-label": title }, content);
  }
  /** @param {Event} event */
  const onclick = ({ target, currentTarget }) => target === currentTarget && close();
  return h("dialog", { ref: makeModal, "aria-label": title, onclose: close, onclick }, content);
}

/** @param {string} guard @param {string} classes @param {string} label @param {() => unknown} yes */
function sheetButtons(guard, classes, label, yes, ready = true) {
  return guarded(
    guard,
    button(".action", () => showSheet(null), "Cancel"),
    writeButton(
      classes,
      clonesOf(here()).find(({ id }) => id === here()?.id),
      label,
      yes,
      { guard, ready },
    ),
  );
}

/** @param {string} title @param {(Action | false | null | undefined)[]} actions */
function showMenu(title, actions) {
  /** @param {Action} action */
  const row = ({ label, mark, begin, isGrave }) => {
    const choose = () => {
      showSheet(null);
      begin();
    };
    return button(isGrave ? ".row.grave" : ".row", choose, icon(mark), h("span.grow", {}, label));
  };
  showSheet(() => ({
    title,
    body: h(
      ".rows",
      {},
      actions.map((each) => each && row(each)),
    ),
  }));
}
