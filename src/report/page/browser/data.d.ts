/** What `mod.rs` puts in the page. Times are in samples, and a function is known by its key everywhere. */
interface PageData {
  title: string;
  notes: { code: string; message: string; hint: string }[];
  /** The processes and threads to choose from. */
  scopes: Scope[];
  /** How many more the page has no room for. */
  scopesLeftOut: Record<Scope["kind"], number>;
  /** The first is the one that the page opens with. */
  views: (Choices & { packed: string })[];
  /** A packed `Catalogue`. */
  catalogue: string;
}

interface Scope {
  id: string;
  kind: "process" | "thread";
  /** The id of the process that it is or belongs to, or "all". */
  process: string;
  label: string;
  /** Its time in the view that the page opens with. */
  samples: number;
  waits: number;
}

/** What sets one view of the profile apart from the others. */
interface Choices {
  /** The id of a scope, or "all". */
  scope: string;
  time: "running" | "waiting";
  system: "shown" | "folded";
  /** Of a comparison. */
  side: "old" | "new";
}

/** What all views share. */
interface Catalogue {
  functions: Record<Key, { fullName: string; place: string; module: string; isInLibrary: boolean }>;
  files: { path: string; lines: Record<number, string> }[];
  comparison: Comparison | null;
}

type Key = number;

interface Time {
  samples: number;
  /** The limits of `samples`, which differ from it if it is an estimate. */
  low: number;
  high: number;
}

type PackedTime = [samples: number] | [samples: number, low: number, high: number];

interface PackedView {
  headline: string;
  caveat: string;
  total: number;
  rate: number | null;
  /** Times are shown as the mean of this many runs. */
  runs: number;
  isMeasured: boolean;
  modules: [name: string, own: number][];
  /** In the order of `gmonr top`. */
  functions: (Omit<ViewFunction, "inclusive" | "callers" | "callees"> & { inclusive: PackedTime })[];
  links: [caller: Key, callee: Key, isInlined: boolean, time: PackedTime, calls: string][];
  /** Depth first, and a larger branch before its siblings. */
  branches: [depth: number, key: Key, isInlined: boolean, own: number, time: PackedTime][];
}

interface View extends Omit<PackedView, "functions" | "links" | "branches"> {
  functions: Map<Key, ViewFunction>;
  root: Branch;
  branches: Branch[];
  /** How many rows its deepest stack takes. */
  depth: number;
}

interface ViewFunction {
  key: Key;
  name: string;
  own: number;
  error: number;
  inclusive: Time;
  calls: number | null;
  callsText: string;
  /** What it waited for. */
  waits: string;
  cycle: number | null;
  /** Its lines, or the reason why it has none. */
  source: Source | string;
  callers: Link[];
  callees: Link[];
}

/** Time in calls is known only from measured stacks. */
type LineTimes = [own: number, inlined: number, called: number];

interface Source {
  lines: [file: number, line: number, times: LineTimes, calls: string][];
  /** Time that is on none of `lines`, and why. */
  rest: [times: LineTimes, reason: string][];
}

interface Link {
  /** The function at its other end. */
  key: Key;
  isInlined: boolean;
  time: Time;
  calls: string;
}

interface Branch {
  parent: Branch | null;
  children: Branch[];
  /** `ROOT` for the root. */
  key: Key;
  isInlined: boolean;
  own: number;
  time: Time;
}

/** A node of a graph. */
interface Frame {
  parent: Frame | null;
  /** Tells it from its siblings. */
  id: string;
  key: Key;
  isInlined: boolean;
  time: Time;
  own: number | null;
  /** Largest first. They are worked out when first asked for. */
  children(): Frame[];
}

/** Sizes are shares of the graph's width. */
interface Place {
  row: number;
  left: number;
  width: number;
}

interface Box extends Place {
  frame: Frame;
  /** An outer box leads to the one that is zoomed into. Beneath a cut one, the graph goes on unseen. */
  kind: "" | "outer" | "cut";
  /** Its children that are too thin to draw. */
  thin?: Place;
}

/** Everything that the reader has chosen. It is kept in the address, so every value is text. */
interface State extends Choices {
  module: string;
  search: string;
  graph: "calls" | "inverted" | "around";
  /** The ids of the frames that lead to the one that fills the graph, with dots between them. */
  zoom: string;
  /** A key, or "" for the first row of the table. */
  function: string;
  /** The id of a column, or "" for the order that the rows came in. */
  sort: string;
  order: "usual" | "reversed";
  /** The table's page, or "" for the one with the chosen function. */
  page: string;
}

interface Column {
  id: string;
  title: string;
  unit?: string;
  className: string;
  /** Negative if `a` comes first in the usual order. */
  compare(a: Key, b: Key): number;
  cell(key: Key): HTMLTableCellElement;
}

interface Comparison {
  /** Sentences on what changed, and on the gates that failed. */
  outcome: string[];
  method: string;
  isOfShares: boolean;
  legend: string[];
  /** In the order of `gmonr diff`, so that the key of a function is its index. */
  rows: Change[];
}

interface Change {
  name: string;
  /** As `gmonr diff` prints them. */
  old: string;
  new: string;
  change: string;
  margin: string;
  percent: string;
  verdict: string;
  inclusive: string;
  calls: string;
  remark: string;
  values: [old: number, new: number];
  inclusiveValues: [old: number, new: number];
  /** The class that colours its frames. */
  colour: string;
}
