// What the board keeps, and what it uses of its libraries. Only the type checker reads this.

/** A screen, and where the owner is in it. The browser's history stores it, so it is plain data. */
interface Place {
  name: "board" | "race" | "start" | "sessions" | "session" | "card" | "clone" | "file";
  /** Of a list: the arguments that read it, and the search as it is being typed. */
  filter?: Arguments;
  typed?: string;
  pages?: number;
  /** Of one clone. */
  id?: string;
  node?: string;
  view?: string;
  tab?: string;
  path?: string;
  since?: string;
  turn?: number;
  /** What the owner has folded or unfolded, by a slash and the file's path. */
  unfolded?: Record<string, boolean>;
  /** The spot at which a comment is being written. */
  commenting?: string;
  zoom?: number;
  asSource?: boolean;
  /** By tab. */
  scrolls?: Record<string, number>;
}

interface ScreenParts {
  top?: Child;
  body: Child;
  bottom?: Child;
}

type Sheet = () => { title: string; body: Child };

interface Action {
  label: string;
  mark: IconName;
  begin(): void;
  isGrave?: boolean;
}

/** One write, with all that is said about it. */
interface Deed {
  clone?: Clone;
  question?: Question;
  /** What it is about. Its outcome replaces that of an earlier write on the same subject. */
  subject: string;
  args: Arguments;
  /** What tells it from a later write with the same arguments. */
  occasion?: string;
  /** Its button's words. */
  label: string;
  /** For the model: ids and the board's own words, never a clone's or the owner's. */
  told: string;
  /** The clone's work as the owner saw it, for a write that must act on no other. */
  seen?: string;
  /** For the owner. */
  done(written: Written): string;
  before?(): Promise<void>;
  after?(written: Written): void;
}

interface Running {
  deed: Deed;
  isSlow: boolean;
}

interface Outcome {
  deed: Deed;
  tone: string;
  text: string;
  retry?(): void;
}

interface View {
  args: Arguments;
  /** How many to read. */
  pages: number;
  /** All that were read, joined. */
  page?: Detail | undefined;
  error?: string;
  version?: string;
  /** The poll after which it was last read. */
  triedAt?: number;
}

interface Photo {
  name: string;
  url?: string;
  /** In place of `url`, the data URL of a photo that only the node can read. */
  original?: string;
  /** Whether the node may have some of it, and whether it has all. */
  isOnNode?: boolean;
  isWhole?: boolean;
}

interface LineComment {
  path: string;
  line: number | null;
  text: string;
  /** The line at which it was written. */
  spot?: string;
}

interface PatchLine {
  /** A space, + or -, or @ for what is no line of the file. */
  sign: string;
  number: number;
  text: string;
  /** How many characters at each end it shares with the line that it replaces. */
  kept?: { start: number; end: number };
}

type IconName = keyof typeof ICONS;
type Typed = { target: HTMLInputElement };
type Shape = { type: unknown; props: unknown };
type Child = Shape | string | false | null | undefined | Child[];

interface MarkdownToken {
  type: string;
  tag: string;
  nesting: number;
  content: string;
  markup: string;
  info: string;
  hidden: boolean;
  /** The lines of the text that it is from. */
  map: [number, number] | null;
  children: MarkdownToken[] | null;
  attrGet(name: string): string | null;
}

interface MarkdownReader {
  disable(rules: string[]): MarkdownReader;
  parse(text: string, environment: object): MarkdownToken[];
}

declare const markdownIt: { MarkdownIt: new (options: object) => MarkdownReader };
declare const preact: {
  h(tag: string, props: object, ...children: Child[]): Shape;
  render(content: Child, parent: Element): void;
};
