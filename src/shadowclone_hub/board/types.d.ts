// The tools' results as the board reads them, and what it keeps. Only the type checker reads this.
// A hub always sends every field of a summary; those that `get` adds may be absent.

interface Question {
  id: string;
  kind: string;
  text: string;
  options: string[];
}

interface Clone {
  id: string;
  node: string;
  repository: string;
  title: string;
  agent: string;
  mode: string;
  state: string;
  kind: string;
  reason: string | null;
  branch: string | null;
  pull_request: string | null;
  updated_at: string;
  stale: boolean;
  questions: Question[];
  changes: { files: number; added: number; removed: number } | null;
  merged: boolean;
  archived: boolean;
  resume_at: string | null;
  group: string | null;
  rank: number | null;
  actions: string[];
  warnings: { code: string; text: string }[];
  model: string | null;
  outcome: string | null;
  checked: string | null;
  usage: { input_tokens: number; output_tokens: number; cost_usd: number | null } | null;
  task?: string | null;
  report?: string | null;
  activity?: string | null;
  messages?: { text: string; by: string; delivered: boolean }[];
  base?: { ref: string; commit: string } | null;
  check?: { passed: boolean; output?: string } | null;
  behind?: number | null;
  from?: string | null;
  progress?: { text: string; done: boolean }[];
}

interface Machine {
  name: string;
  online: boolean;
  last_seen: string | null;
  repositories: string[];
  free_slots: number;
  quota: { agent: string; used_percent: number | null; resets_at: string | null }[];
}

interface Listing {
  clones: Clone[];
  nodes: Machine[];
  more_nodes: number;
  cursor: string | null;
}

interface ChangedFile {
  path: string;
  old_path: string | null;
  /** Both are null for a binary file. */
  added: number | null;
  removed: number | null;
}

interface ListedCommit {
  commit: string;
  subject: string;
}

interface Detail {
  clone: Clone;
  text: string | null;
  cursor: string | null;
  /** These four are null but for the view `changes`. */
  notes: string[] | null;
  commits: ListedCommit[] | null;
  files: ChangedFile[] | null;
  ignored: { path: string; files: number }[] | null;
  /** A data: URL, made from the result's image. */
  picture?: string | undefined;
}

interface BoardScreen {
  name: "board";
  filter: Arguments;
  pages: number;
  listing?: Listing;
}

interface RaceScreen {
  name: "race";
  group: string;
  listing?: Listing;
}

interface CloneScreen {
  name: "card" | "clone";
  id: string;
  node: string | undefined;
  view: string;
  path?: string | undefined;
  clone?: Clone;
  page?: Detail | undefined;
}

type Place = BoardScreen | RaceScreen | CloneScreen;

interface Photo {
  name: string;
  url: string;
  attached: boolean;
}

interface Shape {
  tag: string;
  props: Record<string, unknown>;
  children: (Shape | string)[];
}

type Child = Shape | string | false | null | undefined | Child[];
