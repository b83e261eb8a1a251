/** What `document.rs` puts in the page. A function is known by its key everywhere, and a source line by its number. */
interface PageData {
  title: string;
  /** Which threads and what period the page was narrowed to when it was written. */
  part?: string;
  /** The answers of the report. The page opens on the first that is of its metric. */
  findings?: Finding[];
  notes: Note[];
  /** One for the run, or one for each side of a comparison. */
  accounts: Account[];
  metrics: Metric[];
  /** The one that the page opens with. */
  metric: string;
  /** How many `gmon.out` files were summed. */
  profiles?: number;
  /** Each thread's run, and its place in each list of `participants`. */
  threads: { run: number; process: number; thread: number }[];
  participants: Record<Unit, string[]>;
  timeline?: Timeline | null;
  functions: Record<Key, Described>;
  lines: { file: number[]; number: number[] };
  files: { path: string; text: Record<number, string> }[];
  /** Each holds a packed `Tables`. The page opens with the first. */
  shapes: (Shape & { packed: string })[];
  /** A packed list of `Body`, if the machine code could be read. */
  bodies?: string;
}

type Key = number;
/** A place in `PageData.lines`, or `NONE`. */
type Line = number;
type Unit = "process" | "thread";
/** In seconds from the start of the run. */
type Period = [from: number, to: number];
/** A column of 0 and 1. */
type Flags = number[];

interface Note {
  message: string;
  hint: string;
  /** A note on the figures holds for all of one metric. One on the input has none, and always holds. */
  metric: string | null;
}

interface Finding {
  message: string;
  hint: string;
  /** Where it leads. Without a line, that is the function's hottest. */
  metric: string;
  key: Key | null;
  line: Line;
}

/** Where a run's wall time went. */
interface Account {
  title: string;
  wallSeconds: number;
  parts: { name: string; seconds: number; remedy: string; activity: Track | "other" }[];
}

interface Metric {
  name: string;
  unit: "seconds" | "bytes" | "count";
  /** The words that follow an amount. */
  meaning: string;
  countsSamples: boolean;
  /** Of a count. */
  decimals: number;
  /** The metrics whose samples count as its own, itself included. */
  covers: number[];
}

type Track = "running" | "ready" | "waiting";

interface Timeline {
  period: Period;
  /** Whether that is only a part of the run. */
  isCut: boolean;
  /** The one that says what each thread was doing. */
  metric: number;
  /** The size of each process's heap. */
  levels: [process: number, from: number, to: number, bytes: number][];
  /** States of the heap, process by process. `scale` applies to the samples that have a variance. */
  checkpoints: [seconds: number, bytes: number, scale: number, isLast: boolean][];
}

interface Described {
  name: string;
  fullName: string;
  /** As `file.c:12`, and with the whole path. */
  place: string;
  path: string;
  line: Line;
  module: string;
  isInLibrary: boolean;
  isInlined: boolean;
  /** Whether it only leads to `main`. */
  isStartup: boolean;
  /** Whether it stands for frames that the recording lost. */
  isGap: boolean;
}

/** The choices that change the stacks themselves. */
interface Shape {
  system: "shown" | "folded";
  /** Of a comparison. */
  side: "old" | "new";
}

/** What the script adds up. The lists of each table are its columns. Weights of time are in samples. */
interface Tables {
  rate: number | null;
  /** Amounts are shown as the mean of this many runs. */
  runs: number;
  /** The stacks as a tree. A step lies `back` places after its caller, which called it from `line`. A root has 0. */
  steps: { back: number[]; key: Key[]; isInlined: Flags; line: Line[] };
  samples: {
    step: number[];
    line: Line[];
    /** The first that can have taken it, counted through all the bodies, and how many can have. */
    instruction: number[];
    instructions: number[];
    /** The innermost of `sites` on its stack, or `NONE`. */
    site: number[];
    thread: number[];
    metric: number[];
    activity: number[];
    /** Its slice of time is the `slice`th of those that are `seconds` wide. */
    slice: number[];
    seconds: number[];
    weight: number[];
    variance: number[];
    /** One that spans so many `checkpoints` from `checkpoint` on counts only at those, and in no total. */
    checkpoint: number[];
    checkpoints: number[];
  };
  /** The stacks as a tree of those call instructions that the page holds. */
  sites: { outer: number[]; instruction: number[] };
  activities: { name: string; track: Track }[];
  /** The `caller` is `NONE` where a function calls a part of itself. `user` made the call on its `line`. */
  calls: { caller: Key[]; callee: Key[]; user: Key[]; line: Line[]; kind: CallKind[]; thread: number[]; count: number[] };
  /** How often each line ran in all threads, if a run was counted. */
  executions: [key: Key, line: Line, count: number][];
  /** The links that have neither samples nor counts, as from a function to its inlined code that made a call. */
  bareLinks: [caller: Key, callee: Key, isInlined: boolean][];
  cycles: Record<Key, number>;
  /** If some stacks were estimated. */
  bounds: Bounds | null;
  comparison: Comparison | null;
}

type CallKind = "entry" | "recursion" | "part";

/** What the inclusive times of the whole profile lie between. */
interface Bounds {
  caveat: string;
  functions: [key: Key, low: number, high: number][];
  links: [caller: Key, callee: Key, isInlined: boolean, low: number, high: number][];
  /** Of each step's branch. */
  steps: [low: number, high: number][];
}

/** The tables, with what does not depend on the reader's choices. */
interface Profile extends Tables {
  /** Each step's caller, or `NONE`. */
  callers: number[];
  branchOfStep: Branch[];
  /** The root comes first, and a parent before its children. */
  branches: Branch[];
  branchesOf: Map<Key, Branch[]>;
  /** How many rows its deepest stack takes. */
  depth: number;
  boundsOfLinks: Map<string, number[]>;
  changes: Map<Key, Change>;
}

/** A function as reached along one path. One that calls itself stays one branch. */
interface Branch {
  index: number;
  parent: Branch | null;
  children: Branch[];
  /** `ROOT` for the root. */
  key: Key;
  isInlined: boolean;
  /** Whether its function, and the link from its parent, are not also further up. */
  isOutermost: boolean;
  isOutermostLink: boolean;
  bounds?: number[];
}

/** The sums for one metric, some threads and a period. */
interface View {
  profile: Profile;
  metric: Metric;
  period: Period | null;
  /** Whether it holds all the threads and all the time of the page. */
  isWhole: boolean;
  isMeasured: boolean;
  /** Of each sample and each call in the tables. What lies outside the view has 0 and `NONE`. */
  weights: Float64Array;
  counts: Float64Array;
  total: number;
  /** Of each branch. */
  own: Float64Array;
  inclusive: Float64Array;
  /** In the order of `gmonr top`. */
  functions: Map<Key, ViewFunction>;
  hasCounts: boolean;
  hasWaits: boolean;
  links: Map<Key, { callers: Link[]; callees: Link[] }>;
}

interface Time {
  samples: number;
  /** The limits of `samples`, which differ from it if it is an estimate. */
  low: number;
  high: number;
}

interface ViewFunction {
  key: Key;
  own: number;
  variance: number;
  inclusive: Time;
  /** From other functions, if they were counted. */
  calls: number | null;
  recursiveCalls: number;
  /** Its own weight in each activity, if any of it is waiting. */
  waits: number[];
}

interface Link {
  /** The function at its other end. */
  key: Key;
  isInlined: boolean;
  time: Time;
  calls: number;
}

interface LineCost {
  own: number;
  inlined: number;
  /** Only measured stacks tell. */
  called: number;
  calls: number;
  executions: number;
}

/** The machine code of one symbol. */
interface Body {
  owner: Key;
  /** `lines` has its line in each function that it belongs to, with the line at which that function starts. */
  instructions: [offset: string, text: string, inlined: string, lines: [start: Line, line: Line][]][];
  /** A remark on each loop, by the place of the instruction that closes it. */
  loops: Record<number, string>;
}

/** The chosen function's lines in a view. */
interface Listing {
  key: Key;
  costs: Map<Line, LineCost>;
  /** The same time, by the id of the callee that it went to, and then by line. */
  throughCallees: Map<string, Map<Line, number>>;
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
  /** Whether it is a caller, which holds a part of the time of the function that its path starts from. */
  isCaller: boolean;
  /** Largest first. They are worked out when first asked for. */
  children(): Frame[];
  /** The same path on the other side of a comparison, once that was asked for. */
  twins?: Frame[];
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

/** Everything that the reader has chosen. The address follows it, so every value is text. "" is no choice. */
interface State extends Shape {
  metric: string;
  /** Places in `PageData.participants`. */
  process: string;
  thread: string;
  /** In seconds. */
  from: string;
  to: string;
  module: string;
  verdict: string;
  search: string;
  graph: "calls" | "inverted" | "around";
  /** The ids of the frames that lead to the one that fills the graph, with dots between them. */
  zoom: string;
  function: string;
  line: string;
  instructions: "hidden" | "shown";
  /** The id of a column. */
  sort: string;
  order: "usual" | "reversed";
  /** The table's page. Without one, it is the page with the chosen function. */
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
  /** The totals of both sides. */
  headline: string;
  /** Sentences on what changed, and on the gates that failed. */
  outcome: string[];
  method: string;
  /** Of its amounts, unless they say that themselves. Both sides are shown in it. */
  unit: string;
  isOfShares: boolean;
  /** In the order of `gmonr diff`. */
  rows: Change[];
}

interface Change {
  key: Key;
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
  /** The same for its inclusive time alone. */
  inclusiveColour: string;
  isOneSided: boolean;
}
