// The icons, each one path on a grid of 24.

const RING = "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0";
const ICONS = {
  back: "M15 5l-7 7 7 7",
  onwards: "M9 5l7 7-7 7",
  down: "M5 9l7 7 7-7",
  next: "M12 5v14M6 13l6 6 6-6",
  send: "M12 19V5M6 11l6-6 6 6",
  plus: "M12 5v14M5 12h14",
  tick: "M5 12.5l4.5 4.5L19 7.5",
  cross: "M6 6l12 12M18 6L6 18",
  more: "M4 12h1v.5H4zM11.5 12h1v.5h-1zM19 12h1v.5h-1z",
  refresh: "M20 12a8 8 0 1 1-2.6-5.9M20 4v4.5h-4.5",
  repeat: "M4 11V9a3 3 0 0 1 3-3h13M17 3l3 3-3 3M20 13v2a3 3 0 0 1-3 3H4M7 21l-3-3 3-3",
  search: "M17 10.5a6.5 6.5 0 1 1-13 0 6.5 6.5 0 0 1 13 0M15.5 15.5L20 20",
  photo:
    "M3 8a2 2 0 0 1 2-2h3l1.5-2h5L16 6h3a2 2 0 0 1 2 2v10a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2zM15.5 13a3.5 3.5 0 1 1-7 0 3.5 3.5 0 0 1 7 0",
  passed: `${RING}M8 12.5l3 3 5-6`,
  failed: `${RING}M9 9l6 6M15 9l-6 6`,
  asking: `${RING}M9.5 9.5a2.5 2.5 0 1 1 3.6 2.2c-.7.4-1.1.9-1.1 1.6M12 16.5v.1`,
  clock: `${RING}M12 7v5l3 2`,
  stop: `${RING}M9.5 9.5h5v5h-5z`,
  working: "M21 12a9 9 0 1 1-9-9M13 12a1 1 0 1 1-2 0 1 1 0 0 1 2 0",
  warning: "M12 4l9 16H3zM12 10v4M12 17v.1",
  merge:
    "M8 5.5a2 2 0 1 1-4 0 2 2 0 0 1 4 0M8 18.5a2 2 0 1 1-4 0 2 2 0 0 1 4 0M20 13a2 2 0 1 1-4 0 2 2 0 0 1 4 0M6 7.5v9M6 8c1 4 5 5 10 5",
  pull: "M8 5.5a2 2 0 1 1-4 0 2 2 0 0 1 4 0M8 18.5a2 2 0 1 1-4 0 2 2 0 0 1 4 0M20 18.5a2 2 0 1 1-4 0 2 2 0 0 1 4 0M6 7.5v9M18 16.5V9a3 3 0 0 0-3-3h-3M14 3.5L11.5 6 14 8.5",
  upload: "M12 15V4M7 9l5-5 5 5M4 15v5h16v-5",
  eye: "M2 12s4-7 10-7 10 7 10 7-4 7-10 7S2 12 2 12M15 12a3 3 0 1 1-6 0 3 3 0 0 1 6 0",
  window: "M3 5h18v14H3zM3 9h18",
  terminal: "M5 7l5 5-5 5M12 18h7",
  undo: "M9 4L4 9l5 5M4 9h10a5.5 5.5 0 0 1 0 11h-3",
  pencil: "M4 20l1-5L16 4l4 4L9 19zM13.5 6.5l4 4",
  archive: "M3 4h18v5H3zM5 9v11h14V9M10 13h4",
  bin: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  race: "M5 21V4M5 4h14l-3 4.5 3 4.5H5",
  comment: "M4 5h16v11h-8l-5 4v-4H4z",
  file: "M6 3h8l5 5v13H6zM13 3v6h6",
  folder: "M3 5h6l2 3h10v11H3z",
  machine: "M5 5h14v10H5zM2 19h20",
  leave: "M10 4H5v16h5M10 12h11M17 8l4 4-4 4",
};

/** @param {IconName} name @param {string} [tone] */
function icon(name, tone) {
  const props = { viewBox: "0 0 24 24", "aria-hidden": true, "data-tone": tone, "data-icon": name };
  return h("svg.icon", props, h("path", { d: ICONS[name] }));
}

function logo() {
  const square = (/** @type {number} */ x, /** @type {number} */ opacity) =>
    h("rect", { x, y: 14 - x, width: 18, height: 18, rx: 6, opacity });
  const props = { viewBox: "0 0 32 32", "aria-hidden": true };
  return h("svg.logo", props, square(12, 0.25), square(7, 0.5), square(2, 1));
}
