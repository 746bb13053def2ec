// What the server sends, for the type checker. The browser never loads this file.

/** x1, y1, x2, y2, in the frame's own pixels. */
type Box = number[];
type Size = { width: number; height: number };
type Child = Node | string | false | 0 | null | undefined;

interface Moment {
  file: number;
  frame: number | null;
  seconds: number | null;
  /** Its position in the file, as a player shows it. */
  at: string | null;
  time: string | null;
}

/** One detection. */
interface View extends Moment {
  id: number;
  /** The same for all views of a sighting. Marks are kept by it. */
  row: number;
  name: string;
  box: Box;
}

/** A sighting, shown by one of its views. */
interface Row extends View {
  camera: string | null;
  entry: string | null;
  exit: string | null;
  stay: string | null;
  in_sight: string | null;
  path: string;
  filename: string;
  missing: boolean;
  copies: string[];
  clock_notes: string[];
  views: number;
  files: number;
  ending: string | null;
  fragment: boolean;
  corrections: string[];
  members?: Row[];
  similarity?: number;
  stands_out?: boolean | null;
  beside_query?: boolean;
  repeats?: number;
  strangers?: string | null;
}

type Sighting = { row: Row; views: View[]; strip: { place: number; picture: string }[] };
type Frame = Size & { image: HTMLImageElement };
type Scene = Frame & { people: View[] };
type Played = Frame & Moment & { box: Box | null; elapsed: number };
type Upload = Frame & { people: Box[]; box: Box | null; unlike: boolean };

type Bar = { id: number; left: number; width: number; level: number; label: string };
type Lane = { name: string; start: string; end: string; bars: Bar[] };

interface List {
  rows: Row[];
  more: boolean;
  verdict: string[];
  remarks: string[];
  clock_notes: string[];
  timeline: { lanes: Lane[]; left_out: number[] } | null;
  /** The store's revision and the subject's marks when it was asked for. The page adds these. */
  revision: number;
  basis: string;
}

type Gap = { start: string; end: string; length: string; cameras: string[]; rows: Row[] };
type Group = { title: string; about?: string; rows: Row[] };
type Span = {
  camera: string | null;
  start: string;
  end: string;
  seconds: number;
  length: string;
  examined: boolean;
  /** In words, if it was only skimmed. */
  skimmed: string | null;
};

interface SourceFile {
  id: number;
  path: string;
  state: string;
  reason: string | null;
  camera: string | null;
  start: string | null;
  clock_basis: string | null;
  video: boolean;
}

type Coverage = { summary: string; spans: Span[]; untimed: number; failed: number };
type Unexamined = { files: SourceFile[]; file_count: number; hours: Span[]; hour_count: number };

type Mark = { accepted: boolean; ids: number[]; note: string | null };
type Subject = { name: string; note: string | null; pictures: number[]; marks: Record<number, Mark> };
type Change = { id: number; row: number; was: Mark | null; now: Mark | null; views?: number };

/** A request that changes the store. */
interface Act {
  label: string;
  path: string;
  body: { subject?: string; changes?: Change[] } & Record<string, unknown>;
  /** Where in the page it was made. */
  place?: Record<string, string>;
  undo?: Act;
}

type Correction = { number: number; text: string; ids: number[]; remarks: string[] };
type ClockHint = { camera: string; shows: string; was: string; text: string };
type Doubt = { file?: string; from_seconds: number | null; to_seconds: number; doubt: string };
/** For each of its frames: a detection in that frame's file, its number there, and its second in the clip. */
type Clip = {
  sources: number[];
  frames: number[];
  seconds: number[];
  size: number[];
  doubts: Doubt[];
  hidden: boolean;
};
type Exported = { folder: string; shows_everyone: boolean; sha256: string; lost: string[]; to_check: Doubt[] };

interface Job<Result = Exported> {
  key: string;
  kind: string;
  title: string;
  cancellable: boolean;
  state: "running" | "done" | "failed" | "cancelled";
  share: number;
  result: Result;
  error: string | null;
}

interface State {
  serial: number;
  store: string;
  /** Changes whenever the sightings or their times may have. */
  revision: number;
  subjects: Subject[];
  jobs: Job[];
}

/** A reply that has been asked for. While a newer version is loading, `value` is the older one. */
type Reply<T> = { value?: T; error?: string; loading: boolean; retry: () => void };
