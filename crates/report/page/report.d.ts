// What `simulate -o json` prints, as defined in ../src/simulation.rs.

interface SimulationReport {
  source: string;
  runs: Run[];
}

interface Run {
  policy: string;
  /** Null for a plan. */
  settles: boolean | null;
  verdict: string;
  fighting: string[];
  warnings: string[];
  before: Figures;
  after: Figures;
  savings: { nodes: number; cores: number; memoryGib: number; monthlyCost: number | null };
  keptNodes: KeptNode[];
  cycles: Cycle[];
  nodes: ClusterNode[];
  moves: Move[];
  held: Hold[];
}

interface KeptNode {
  node: string;
  reason: string;
  pods: { namespace: string; pod: string; reason: string; remedy: string | null }[];
}

interface Figures {
  utilizationSpread: number;
  duplicates: number;
  skew: number;
  nodesInUse: number;
  podsWithoutNode: number;
}

interface Counts {
  evictions: number;
  futile: number;
  held: number;
}

interface Cycle extends Figures, Counts {
  cycle: number;
}

interface ClusterNode {
  name: string;
  zone: string | null;
  before: NodeUse;
  after: NodeUse;
}

interface NodeUse {
  cpu: number;
  memory: number;
  pods: number;
  closed: string | null;
}

interface Subject {
  namespace: string;
  pod: string;
  node: string | null;
  profile: string;
  strategy: string;
  reason: string;
  downtime?: boolean;
}

interface Move extends Subject {
  cycle: number;
  to: string | null;
  outcome: "placed" | "returned" | "stranded" | "not-replaced" | "reverted";
  method: "evict" | "surge";
}

interface Hold extends Subject {
  code: string;
}
