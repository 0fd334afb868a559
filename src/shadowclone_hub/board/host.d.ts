// The seam between the board and what shows it. A host's script defines `const host`, of type Host.
// It comes after unreachable.js and before the rest of the board, and all share one scope.

interface Host {
  /** Whether the board is the whole page. It then fills the window, and owns `history.state`. */
  ownsWindow: boolean;
  /** Connects, then calls `events.open`. It may reject with `Unreachable`, which is shown. */
  start(events: HostEvents): Promise<void>;
  /** Makes one `tools/call`. Without a result it rejects with `Unreachable`, within 75 s. */
  callTool(name: string, args: Arguments): Promise<ToolResult>;
  /** Opens an http(s) URL outside the board, and says whether that worked. */
  openLink(url: string): Promise<boolean>;
  /** Asks for the whole screen, or gives it back. The answer comes through `events.restyle`. */
  askForRoom?(wanted: boolean): void;
  /** Tells the chat's model what the owner did, in ids and the board's own words. */
  tellModel?(deed: string): void;
  /** The board offers this while the hub is unreachable for the cause `signed_out`. */
  signIn?(): void;
  /** The board offers this in its menu. It has forgotten its drafts by then. */
  signOut?(): void;
}

interface HostEvents {
  /**
   * Says what to show, as arguments of the read tool: `{}` is all clones, and
   * `{operation: "get", id}` one clone. After a reload, `{}` goes back to where the owner was.
   */
  open(args: Arguments): void;
  /** Says what has changed of the look. Without a `theme`, the system's is followed. */
  restyle(change: Look): void;
  /** Ends all polling. */
  close(): void;
}

interface Look {
  theme?: string;
  /** "inline" is a small card. A host that owns the window need not say. */
  displayMode?: string;
  safeAreaInsets?: Record<"top" | "right" | "bottom" | "left", number>;
}

interface ToolResult {
  structuredContent?: unknown;
  content?: { type: string; data?: string; mimeType?: string }[];
}

/** Why a call got no result. Only after `no_answer` may a write have run. */
type Silence = "locked" | "signed_out" | "turned_away" | "no_answer";

type Arguments = Record<string, unknown>;
