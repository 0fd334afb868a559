// Draws shapes into the page. A string only ever becomes a text node or an attribute's value.

const SVG_TAGS = new Set(["svg", "path", "rect"]);

/** @type {WeakMap<Node, Shape>} */
const drawnShapes = new WeakMap();

/**
 * A shape, such as `h("p.note", {}, "words")`. A child that is absent keeps its place.
 * @param {string} selector
 * @param {Record<string, unknown>} props
 * @param {Child[]} children
 * @returns {Shape}
 */
function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  return {
    tag: tag || "div",
    props: { class: classes.join(" ") || undefined, ...props },
    children: flattened(children),
  };
}

/** @param {Child} child @returns {(Shape | string)[]} */
function flattened(child) {
  return Array.isArray(child) ? child.flatMap(flattened) : [child || ""];
}

/**
 * Change `parent` as little as it takes, so that a refresh keeps the focus and the keyboard.
 * @param {Element} parent
 * @param {(Shape | string)[]} shapes
 */
function patch(parent, shapes) {
  let next = parent.firstChild;
  for (const shape of shapes) {
    const kept = reusable(next, shape);
    while (kept && next && next !== kept) {
      next = removed(next);
    }
    const node = kept ?? parent.insertBefore(created(shape), next);
    update(node, shape);
    next = node.nextSibling;
  }
  while (next) {
    next = removed(next);
  }
}

/** @param {ChildNode} node @returns {ChildNode | null} what followed it */
function removed(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

/** @param {ChildNode | null} first @param {Shape | string} shape */
function reusable(first, shape) {
  if (typeof shape === "string") {
    return first instanceof Text ? first : null;
  }
  for (let node = first; node; node = node.nextSibling) {
    const drawn = drawnShapes.get(node);
    const same = (/** @type {string} */ name) => drawn?.props[name] === shape.props[name];
    if (drawn?.tag === shape.tag && same("key") && same("class")) {
      return node;
    }
  }
  return null;
}

/** @param {Shape | string} shape */
function created(shape) {
  if (typeof shape === "string") {
    return new Text();
  }
  return SVG_TAGS.has(shape.tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", shape.tag)
    : document.createElement(shape.tag);
}

/** @param {ChildNode} node @param {Shape | string} shape */
function update(node, shape) {
  if (typeof shape === "string") {
    if (node.nodeValue !== shape) {
      node.nodeValue = shape;
    }
    return;
  }
  const element = /** @type {Element} */ (node);
  const before = drawnShapes.get(element)?.props ?? {};
  for (const name of Object.keys({ ...before, ...shape.props })) {
    const value = shape.props[name];
    if (name.startsWith("on") || name === "value" || name === "style") {
      if (Reflect.get(element, name) !== value) {
        Reflect.set(element, name, value ?? null);
      }
    } else if (value === undefined) {
      element.removeAttribute(name);
    } else if (name !== "key" && value !== before[name]) {
      element.setAttribute(name, String(value));
    }
  }
  drawnShapes.set(element, shape);
  patch(element, shape.children);
}
