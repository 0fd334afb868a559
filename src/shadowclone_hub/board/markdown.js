// An agent's Markdown as shapes. Its HTML stays text, it loads nothing, and it hides no address.

// A reference's definition would vanish, and an entity could spell an invisible character.
const markdownReader = new markdownIt.MarkdownIt({ html: false }).disable(["reference", "entity"]);
const MARKDOWN_TAGS = new Set(
  "p ul ol li blockquote em strong s table thead tbody tr th td".split(" "),
);

/** @param {string} text */
function markdown(text) {
  return remembered(`markdown ${text}`, () => {
    const tokens = markdownReader.parse(text, {});
    return h(".markdown", {}, losesCells(text, tokens) ? h("p.prose", {}, text) : shapesOf(tokens));
  });
}

/**
 * Whether a table's row has more cells than its head. Markdown drops those, and a plan is approved whole.
 * @param {string} text
 * @param {MarkdownToken[]} tokens
 */
function losesCells(text, tokens) {
  const lines = text.split(/\r\n?|\n/);
  let columns = 0;
  return tokens.some(({ type, map }) => {
    if (type === "table_open" || type === "th_open") {
      columns = type === "th_open" ? columns + 1 : 0;
    }
    const row = type === "tr_open" && columns > 0 ? (lines[map?.[0] ?? 0] ?? "") : "";
    const cells = row
      .replace(/^[\s>]*\|/, "")
      .replaceAll("\\|", "")
      .split("|");
    return row && cells.slice(columns).join("").trim();
  });
}

/** @param {MarkdownToken[]} tokens in which each opening one is later closed @returns {Child[]} */
function shapesOf(tokens) {
  /** @type {Child[]} */
  let children = [];
  /** @type {{opening: MarkdownToken, siblings: Child[]}[]} */
  const outer = [];
  for (const token of tokens) {
    if (token.nesting === 1) {
      outer.push({ opening: token, siblings: children });
      children = [];
    } else if (token.nesting === 0) {
      children.push(leafOf(token));
    } else {
      const { opening = token, siblings = [] } = outer.pop() ?? {};
      siblings.push(branchOf(opening, children));
      children = siblings;
    }
  }
  return children;
}

/** @param {MarkdownToken} token @param {Child[]} children @returns {Child} */
function branchOf(token, children) {
  if (token.type === "link_open") {
    return token.markup === "autolink" ? children : [children, addressIn(token, "href")];
  }
  if (token.type === "heading_open") {
    return h(token.tag < "h3" ? "h3" : "h4", {}, children);
  }
  if (token.hidden || !MARKDOWN_TAGS.has(token.tag)) {
    return children;
  }
  const shape = h(
    token.tag,
    token.tag === "ol" ? { start: token.attrGet("start") ?? 1 } : {},
    children,
  );
  return token.tag === "table" ? h(".scrolls", { tabindex: 0 }, shape) : shape;
}

/** @param {MarkdownToken} token @returns {Child} */
function leafOf(token) {
  switch (token.type) {
    case "inline":
      return shapesOf(token.children ?? []);
    case "softbreak":
    case "hardbreak":
      return h("br", {});
    case "hr":
      return h("hr", {});
    case "code_inline":
      return h("code", {}, token.content);
    case "fence":
    case "code_block":
      return h("pre.code", {}, token.info && h("span.language", {}, token.info), token.content);
    case "image":
      return [`Picture: ${token.content}`, addressIn(token, "src")];
    default:
      return token.content;
  }
}

/** Where a link or a picture leads, as text beside it. @param {MarkdownToken} token @param {string} name */
function addressIn(token, name) {
  const words = [token.attrGet(name), token.attrGet("title")].filter(Boolean).join(" ");
  return h("span.address", {}, ` (${words})`);
}
