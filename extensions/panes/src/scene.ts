/** What Python sends: see `workbench/views/scene` and `workbench/views/screen.py`. */

/** Numbers arrive as little-endian bytes in their true dtype (base64 in an exported page). */
export type Column = string[] | { dtype: string; bytes: DataView | string };

/** A node type, a global id as text, and the row to explain. */
export type Pin = [string, string, number | null];

/** Anything that can be hovered. It is lit when one of its `keys` is among another's `lights`. */
export interface Mark {
  keys: string[];
  lights: string[];
  flags: string[];
  title?: string;
  pin?: Pin;
}

export interface Spot extends Mark {
  kind: "node" | "again" | "ghost" | "barred" | "note";
  label: string;
  note?: string;
  hop: number;
  shape: number;
  y: number;
}

export interface Line extends Mark {
  kind: "drawn" | "hidden" | "carried" | "padding" | "ghost" | "barred";
  from: number;
  to: number;
  bend: number;
}

export interface Diagram {
  summary: string;
  direction: "in" | "out";
  height: number;
  columns: Spot[][];
  gaps: Line[][];
  nodeTypes: string[];
  footer: string;
}

/** The window that both tables show. */
export interface Rows {
  start: number;
  nodes: Column;
  marks: (Mark & { hop: number })[];
  shape: number;
  degrees: (number | null)[];
  columns: number[];
  cells: Mark[][];
}

export interface Table {
  hop: number;
  name: string;
  shape: string;
  dtype: string;
  dtypeDiffers: boolean;
  aside: string;
  values: Column;
  footer: string;
}

export interface SparseTable extends Table {
  member: string;
  offsets: Column;
  offsetsType: string;
  indicesType: string;
  denseShape: string;
}

export interface Inspector {
  title: string;
  mark: Mark;
  summary: string;
  facts: string[];
  canSeed: boolean;
  hop?: number;
  candidates: (Mark & { label: string; details: string; status: string })[];
  more: string;
  steps: { text: string; picked: string; rolled: string }[];
}

export interface Pager {
  start: number;
  stop: number;
  size: number;
  total: number;
}

export interface Toolbar {
  hops: [number, string][];
  hop: number;
  edgeTypes: [number, string][];
  edgeType: number;
  shows: [string, string][];
  show: string;
  idsAs: string;
  rows: Pager;
  columns: Pager;
}

export interface Scene {
  toolbar: Toolbar;
  diagram: Diagram;
  rows: Rows;
  dense: Table;
  sparse: SparseTable;
  inspector: Inspector | null;
}

export interface Finding {
  key: string;
  code: string;
  severity: "error" | "warning" | "note";
  message: string;
  cause: string;
  quote: [string, string] | null;
  fixes: { label: string; code: string; applies: boolean }[];
}

export interface Side {
  title: string;
  stale: boolean;
  scene: Scene | null;
  findings: Finding[];
  /** What stands in place of the findings when there are none. */
  verdict: string;
  scope: string[];
}

export interface Comparison {
  verdict: string;
  facts: [string, string, string][];
}

export interface Screen {
  /** `edit` can change the sample, `view` only the window, and `page` has no kernel. */
  mode: "edit" | "view" | "page";
  sides: Side[];
  comparison: Comparison | null;
  notice?: { text: string; fix: string | null } | null;
  code?: string | null;
  /** What was searched for and not found. */
  missing?: string;
  update?: number;
}

export type Message =
  | { type: "view"; changes: Record<string, string | number | null> }
  | { type: "pin" | "seed"; pin: Pin }
  | { type: "find"; text: string }
  | { type: "evidence"; side: number; finding: number }
  | { type: "fix"; code: string; label: string }
  | { type: "notice" | "dismiss" };
