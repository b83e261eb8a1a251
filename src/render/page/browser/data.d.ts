/** What `html.rs` puts in the page. Functions and frames refer to each other by index. Times are in samples. */
interface Profile {
  title: string;
  headline: string;
  caveat: string;
  total: number;
  secondsPerSample: number;
  notes: { code: string; message: string; hint: string }[];
  functions: ProfiledFunction[];
  edges: [caller: number, callee: number, samples: number, calls: number, isInlined: boolean][];
  frames: [parent: number | null, fn: number, samples: number, isInlined: boolean][];
}

interface ProfiledFunction {
  name: string;
  fullName: string;
  place: string;
  self: number;
  inclusive: number;
  /** The limits of `inclusive`. */
  low: number;
  high: number;
  calls: number | null;
  callsText: string;
  lines: [line: number, selfSeconds: number, inlinedSeconds: number, calls: number, text: string | null][];
}

interface FlameFrame {
  parent: FlameFrame | null;
  children: FlameFrame[];
  /** -1 for the root. */
  fn: number;
  samples: number;
  isInlined: boolean;
  button?: HTMLButtonElement;
}

type SortKey = "self" | "inclusive" | "calls" | "name";
