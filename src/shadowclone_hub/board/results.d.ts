// The tools' results as the board reads them. Only the type checker reads this.
// A hub always sends every field of a summary; those that `get` adds may be absent.

interface Question {
  id: string;
  kind: string;
  text: string;
  options: string[];
  multiple: boolean;
  cut: boolean;
}

interface Usage {
  input_tokens: number;
  output_tokens: number;
  cost_usd: number | null;
}

interface Message {
  text: string;
  said: string | null;
  by: string;
  delivered: boolean;
  pictures: string[];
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
  commit: string | null;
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
  usage: Usage | null;
  preview: { state: string; reason: string | null; output: string } | null;
  schedule: string | null;
  publish_due: boolean;
  task?: string | null;
  report?: string | null;
  report_cut?: boolean;
  activity?: string | null;
  messages?: Message[];
  base?: { ref: string; commit: string } | null;
  check?: { passed: boolean; inconclusive: boolean; output?: string } | null;
  behind?: number | null;
  from?: string | null;
  ci?: { state: string; failing: string[] } | null;
  merge?: { state: string; branch: string } | null;
  run?: { command: string; exit: number | null; output?: string } | null;
  findings?: { path: string; line: number | null; severity: string; text: string }[] | null;
  run_outdated?: boolean;
  more_findings?: number;
  published?: boolean | null;
  state_reason?: string | null;
  attached?: string[];
  progress?: { text: string; done: boolean }[];
}

interface Machine {
  name: string;
  online: boolean;
  last_seen: string | null;
  repositories: string[];
  agents: string[];
  free_slots: number;
  quota: { agent: string; used_percent: number | null; resets_at: string | null }[];
}

interface Schedule {
  id: string;
  node: string;
  repository: string;
  title: string;
  when: string;
  timezone: string;
  next_at: string | null;
  by: string;
  paused: string | null;
  held_up: string | null;
  reason: string | null;
  last_clone: string | null;
  stale: boolean;
}

interface Session {
  id: string;
  node: string;
  repository: string;
  agent: string;
  title: string;
  state: string;
  updated_at: string;
}

/** The result of `sessions`, or of `get` for one of them. */
interface Desk {
  sessions?: Session[];
  session?: Session;
  messages?: { by: string; text: string }[];
  remark?: string;
}

interface Listing {
  clones: Clone[];
  nodes: Machine[];
  more_nodes: number;
  schedules: Schedule[];
  more_schedules: number;
  totals: (Usage & { clones: number }) | null;
  since?: string;
  archived?: number;
  remark?: string;
  cursor: string | null;
}

interface ChangedFile {
  path: string;
  old_path: string | null;
  status: string;
  binary: boolean;
  generated: boolean;
  /** Both are null for a binary file. */
  added: number | null;
  removed: number | null;
}

interface ListedCommit {
  commit: string;
  subject: string;
}

interface FolderEntry {
  name: string;
  kind: string;
}

interface Turn {
  number: number;
  agent: string;
  commit: string | null;
  checked: string | null;
  report: string | null;
  report_cut: boolean;
  usage: Usage | null;
  ended_at: string | null;
  undone: boolean;
}

type Absent = null | undefined;

interface Detail {
  clone: Clone;
  text: string | null;
  cursor: string | null;
  resume: string | null;
  /** These four come with the view `changes`. */
  notes: string[] | Absent;
  commits: ListedCommit[] | Absent;
  files: ChangedFile[] | Absent;
  ignored: { path: string; files: number }[] | Absent;
  entries: FolderEntry[] | Absent;
  turns: Turn[] | Absent;
  /** The board adds these: the result's image as a data: URL, and whether a log begins earlier. */
  picture?: string;
  lacksStart?: boolean;
}

/** It has either a clone or a schedule. */
interface Written {
  clone?: Clone;
  schedule?: Schedule;
  repeated: boolean;
  remark?: string;
  url?: string;
  expires_at?: string;
}
