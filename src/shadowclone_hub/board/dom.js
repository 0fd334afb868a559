// Shapes, which Preact draws. A string only ever becomes a text node or an attribute's value.

/**
 * A shape, such as `h("p.note", {}, "words")`. A child that is absent keeps its place.
 * @param {string} selector
 * @param {Record<string, unknown>} props
 * @param {Child[]} children
 * @returns {Shape}
 */
function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  return preact.h(tag || "div", { class: classes.join(" ") || undefined, ...props }, ...children);
}

/** @type {Map<string, Child>} */
let lastShapes = new Map();
/** @type {Map<string, Child>} */
let presentShapes = new Map();

/**
 * Make a large shape only once for `key`, so that typing beside it costs nothing.
 * @param {string} key all that the shape depends on
 * @param {() => Child} make
 */
function remembered(key, make) {
  const shape = presentShapes.get(key) ?? lastShapes.get(key) ?? make();
  presentShapes.set(key, shape);
  return shape;
}

/** @param {() => Child} describe */
function render(describe) {
  lastShapes = presentShapes;
  presentShapes = new Map();
  preact.render(describe(), /** @type {Element} */ (document.querySelector("main")));
}

/** @param {Element} element */
function isOnScreen(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}
