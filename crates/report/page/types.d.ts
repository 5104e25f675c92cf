// The types that page.js draws with.

type Attributes = Record<string, string | number>;
type Child = Node | string;

interface Point {
  /** 0 is the state before the first cycle. */
  cycle: number;
  value: number;
}

interface Scale {
  x: (cycle: number) => number;
  y: (value: number) => number;
  /** The width of one cycle. */
  step: number;
}

/** The nodes before, or after one policy. */
interface View {
  title: string;
  /** A node has the same index in every run. */
  use: (node: number) => NodeUse;
}

interface ListKind<Row> {
  title: string;
  rows: (run: Run) => Row[];
  /** The nodes that a row concerns. */
  nodes: (row: Row) => (string | null)[];
  /** By title. */
  filters: Record<string, (row: Row) => string>;
  /** By title. */
  columns: Record<string, (row: Row) => Child>;
}
