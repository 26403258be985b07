// Generated from gradclinic_worker/model/ by `npm run build`. Do not edit.

export type Document = Report | RulePage;

export interface Report {
  schema_version: 1;
  outcome:
    "ok" | "stopped" | "exception" | "timeout" | "out-of-memory" | "crashed" | "not-runnable";
  /**
   * Null in a report that was stored before this field existed.
   */
  verdict: ("clean" | "problems" | "inconclusive") | null;
  /**
   * What was not run or not checked, and what to do about it.
   */
  coverage: string[];
  /**
   * How the run ended, in a sentence or two.
   */
  summary: string;
  /**
   * Null if the script did not exit.
   */
  exit_code: number | null;
  /**
   * The line that was running at a timeout, a kill or a crash.
   */
  stopped_at: Place | null;
  /**
   * Of the traced run.
   */
  duration_ms: number;
  source: Source;
  stdout: string;
  stderr: string;
  warnings: ScriptWarning[];
  traceback: Traceback | null;
  forward_origin: ForwardOrigin | null;
  memory: Memory;
  /**
   * Of a run with the first finding's fix, if that is verified.
   */
  memory_after_fix: Memory | null;
  /**
   * For a script that trains.
   */
  training: Training | null;
  /**
   * Of a run with the first finding's fix, if that is verified.
   */
  training_after_fix: Training | null;
  /**
   * Most important first.
   */
  findings: Finding[];
  /**
   * With the option `candidate`.
   */
  candidate: Judgement | null;
  /**
   * With the option `fit`, or if a GPU script was too large to run.
   */
  fit: Fit | null;
  graph: Graph | null;
  /**
   * How the graph changes, line by line, around the first finding.
   */
  walkthrough: Walkthrough | null;
  repairs: Repair[];
  missing: Missing[];
  /**
   * Whether the run had made-up parts.
   */
  used_stand_ins: boolean;
  plots: Plot[];
  quoted_error: QuotedError | null;
  environment: Environment;
}
export interface Place {
  /**
   * 1-based, in `source.text` or in `file`.
   */
  line: number | null;
  /**
   * A further submitted file; null for the script itself.
   */
  file: string | null;
}
export interface Source {
  /**
   * The text as it was submitted, decoded.
   */
  text: string;
  /**
   * The script's path in frames and diffs.
   */
  name: string;
  /**
   * The text of each further source file that the report points into.
   */
  files: {
    [k: string]: string;
  };
  /**
   * For a notebook: its code cells.
   */
  cells: Cell[];
}
export interface Cell {
  /**
   * Its position among all of the notebook's cells, from 1.
   */
  number: number;
  /**
   * In `source.text`.
   */
  first_line: number;
}
export interface ScriptWarning {
  /**
   * 1-based, in `source.text` or in `file`.
   */
  line: number | null;
  /**
   * A further submitted file; null for the script itself.
   */
  file: string | null;
  category: string;
  message: string;
  count: number;
}
/**
 * An exception. Its `line` is the innermost line of the submitted code.
 */
export interface Traceback {
  /**
   * 1-based, in `source.text` or in `file`.
   */
  line: number | null;
  /**
   * A further submitted file; null for the script itself.
   */
  file: string | null;
  /**
   * The bare class name.
   */
  type: string;
  message: string;
  /**
   * Outermost first.
   */
  frames: Frame[];
  /**
   * Those named on the failing line.
   */
  tensors: TensorInfo[];
  /**
   * The chained exception.
   */
  cause: Traceback | null;
  /**
   * `cause` for `raise ... from`; `context` for one being handled.
   */
  cause_kind: ("cause" | "context") | null;
}
export interface Frame {
  /**
   * `source.name`, a further submitted file, or a library's file.
   */
  file: string;
  line: number;
  function: string;
  /**
   * The text of the line, without its indentation.
   */
  code: string;
  /**
   * Whether the frame is in submitted code.
   */
  in_snippet: boolean;
  /**
   * Where the running expression starts in the whole line, from 0.
   */
  column: number | null;
  end_column: number | null;
}
export interface TensorInfo {
  name: string;
  shape: number[] | null;
  dtype: string;
  requires_grad: boolean;
}
/**
 * The forward op behind an error in backward, or behind the first non-finite gradient.
 */
export interface ForwardOrigin {
  /**
   * 1-based, in `source.text` or in `file`.
   */
  line: number | null;
  /**
   * A further submitted file; null for the script itself.
   */
  file: string | null;
  /**
   * The autograd node, such as `SqrtBackward0`.
   */
  node: string;
  reason: "error" | "non-finite-gradient";
  /**
   * Submitted code only, outermost first.
   */
  frames: Frame[];
  /**
   * In a double backward, the call that built the node from the op.
   */
  differentiated_at: Place | null;
}
/**
 * Live tensor storage on the device that the script computes on.
 */
export interface Memory {
  peak_bytes: number;
  final_bytes: number;
  /**
   * Recording stopped before the run did, and so do the figures.
   */
  is_cut_short: boolean;
  peak_line: number | null;
  peak_file: string | null;
  /**
   * On a real GPU: the most that torch's caching allocator held.
   */
  peak_reserved_bytes: number | null;
  /**
   * A real GPU's memory, or the job's cap on a real or emulated one.
   */
  device_bytes: number | null;
  /**
   * The script ran out of the GPU's memory, and not of the host's.
   */
  is_device_full: boolean;
  /**
   * @maxItems 2000
   */
  timeline: TimelinePoint[];
  /**
   * Largest at the peak first. They add up to the peak, and to the final bytes.
   */
  lines: LineBytes[];
  /**
   * An estimate, for a script that was too large to finish. See `prediction.is_lower_bound`.
   */
  predicted_peak_bytes: number | null;
  /**
   * For a script that ran out of memory, or grew until its timeout.
   */
  prediction: Prediction | null;
  /**
   * What this run's figures leave out.
   */
  caveats: string[];
}
export interface TimelinePoint {
  /**
   * 1-based, in `source.text` or in `file`.
   */
  line: number | null;
  /**
   * A further submitted file; null for the script itself.
   */
  file: string | null;
  /**
   * Since the script started.
   */
  t_ms: number;
  /**
   * `forward` is all that is neither backward nor a step.
   */
  phase: "forward" | "backward" | "optimizer";
  /**
   * Optimizer steps finished so far.
   */
  step: number;
  bytes: number;
  by_category: CategoryBytes;
  /**
   * Live autograd nodes.
   */
  graph_nodes: number;
  /**
   * Resident memory, the interpreter included.
   */
  rss_bytes: number;
  /**
   * On a real GPU: what torch's caching allocator holds.
   */
  reserved_bytes: number | null;
}
export interface CategoryBytes {
  parameters: number;
  gradients: number;
  optimizer_state: number;
  saved_for_backward: number;
  other: number;
}
/**
 * Live bytes that one line allocated. With no `line`: those that are unattributed.
 */
export interface LineBytes {
  /**
   * 1-based, in `source.text` or in `file`.
   */
  line: number | null;
  /**
   * A further submitted file; null for the script itself.
   */
  file: string | null;
  /**
   * At the moment of the script's peak.
   */
  peak_bytes: number;
  final_bytes: number;
}
/**
 * How the estimate was made. Its `line` allocates the most of what is alive at the peak.
 */
export interface Prediction {
  /**
   * 1-based, in `source.text` or in `file`.
   */
  line: number | null;
  /**
   * A further submitted file; null for the script itself.
   */
  file: string | null;
  method: "fake-tensors" | "extrapolation" | "none";
  explanation: string;
  /**
   * That line's share of the peak.
   */
  line_bytes: number | null;
  growth_bytes_per_iteration: number | null;
  /**
   * Part of the script was not counted, so it may need far more.
   */
  is_lower_bound: boolean;
  /**
   * A GPU is left out if it is not known whether it would fill.
   */
  cards: CardFill[];
}
/**
 * Its `line` is the loop in which the GPU fills, or without one the line that fills it.
 */
export interface CardFill {
  /**
   * 1-based, in `source.text` or in `file`.
   */
  line: number | null;
  /**
   * A further submitted file; null for the script itself.
   */
  file: string | null;
  card_bytes: number;
  fills: boolean;
  /**
   * Of that loop, counted from 1.
   */
  iteration: number | null;
}
/**
 * The steps of one optimizer. Its `line` goes backward.
 */
export interface Training {
  /**
   * 1-based, in `source.text` or in `file`.
   */
  line: number | null;
  /**
   * A further submitted file; null for the script itself.
   */
  file: string | null;
  /**
   * Null for updates by hand.
   */
  optimizer: string | null;
  total_steps: number;
  /**
   * Evenly thinned.
   *
   * @maxItems 500
   */
  steps: TrainingStep[];
  /**
   * An estimate of the loss of a model that ignores its input.
   */
  constant_loss: number | null;
  layers: LayerState[];
}
/**
 * A figure is null if it was not measured, or was not finite.
 */
export interface TrainingStep {
  /**
   * Counted from 1.
   */
  step: number;
  /**
   * The mean, if several backward calls led to the step.
   */
  loss: number | null;
  /**
   * The highest of the optimizer's groups.
   */
  learning_rate: number | null;
  /**
   * As the optimizer used it, after clipping.
   */
  gradient_norm: number | null;
  /**
   * As a share of the weights' norm. Estimated, at some steps.
   */
  update_size: number | null;
}
/**
 * A layer that has a mode, or whose units can stop learning, as it was seen in training.
 */
export interface LayerState {
  /**
   * 1-based, in `source.text` or in `file`.
   */
  line: number | null;
  /**
   * A further submitted file; null for the script itself.
   */
  file: string | null;
  kind: "dropout" | "batch_norm" | "relu" | "tanh" | "sigmoid";
  mode: ("train" | "eval") | null;
  /**
   * Units that were 0 for a batch.
   */
  dead_share: number | null;
  /**
   * Values at an end of the range.
   */
  saturated_share: number | null;
}
/**
 * One problem. Its `line` is the cause: where a person would edit.
 */
export interface Finding {
  /**
   * 1-based, in `source.text` or in `file`.
   */
  line: number | null;
  /**
   * A further submitted file; null for the script itself.
   */
  file: string | null;
  code: string;
  /**
   * What the finding is about.
   */
  group:
    ("graph" | "numbers" | "tensors" | "training" | "memory" | "learning" | "distributed") | null;
  severity: "error" | "warning" | "note";
  /**
   * One sentence. Names from the script stand in backticks.
   */
  title: string;
  /**
   * Why it happens, and what to do.
   */
  explanation: string;
  /**
   * What happens on the cause line.
   */
  label: string;
  related: RelatedLine[];
  /**
   * Measured figures. A key with `bytes` in it counts bytes.
   */
  evidence: {
    [k: string]: boolean | number | string | null;
  };
  /**
   * With several processes: the ranks on which it was seen.
   */
  ranks: number[];
  basis: "observed" | "stand-ins" | "reading";
  fix: Fix | null;
  /**
   * Edits that the evidence cannot tell apart. None is verified.
   */
  alternatives: Fix[];
  /**
   * What decides between the `alternatives`.
   */
  question: string;
}
export interface RelatedLine {
  /**
   * 1-based, in `source.text` or in `file`.
   */
  line: number | null;
  /**
   * A further submitted file; null for the script itself.
   */
  file: string | null;
  /**
   * What happens there, such as `saved for backward here`.
   */
  label: string;
}
export interface Fix {
  summary: string;
  /**
   * A unified diff of `source.text` and of any further file.
   */
  diff: string;
  /**
   * The whole runnable script, repairs included.
   */
  code: string;
  /**
   * The new text of each further file that the fix edits.
   */
  files: {
    [k: string]: string;
  };
  verified: boolean;
  checks: Check[];
}
/**
 * One comparison between the script and its fixed version.
 */
export interface Check {
  name: string;
  passed: boolean;
  before: boolean | number | string | null;
  after: boolean | number | string | null;
  detail: string;
}
/**
 * What the checks of a verified fix say about the edit in the option `candidate`.
 */
export interface Judgement {
  verified: boolean;
  /**
   * `undecided` if the runs cannot tell.
   */
  verdict: "verified" | "rejected" | "undecided";
  /**
   * What the pass proves, or the main reason against it.
   */
  summary: string;
  checks: Check[];
  /**
   * The edited script.
   */
  code: string;
  /**
   * Of the script. Other edited files are only named.
   */
  diff: string;
  /**
   * Those of the edited script. Their lines are lines of `code`.
   */
  findings: Finding[];
}
/**
 * An estimate of the GPU memory that the script needs. Its `line` runs at the peak.
 */
export interface Fit {
  /**
   * 1-based, in `source.text` or in `file`.
   */
  line: number | null;
  /**
   * A further submitted file; null for the script itself.
   */
  file: string | null;
  /**
   * As `torch.cuda.max_memory_allocated`.
   */
  needs_bytes: number;
  /**
   * As `torch.cuda.max_memory_reserved`, on a GPU with room to spare.
   */
  reserved_bytes: number;
  /**
   * False if it is only a lower bound.
   */
  is_complete: boolean;
  /**
   * Never true for a lower bound.
   */
  fits: boolean | null;
  /**
   * `gpu_memory_mb`, else the node's GPU, else 24 GiB.
   */
  card_bytes: number;
  /**
   * What CUDA itself is assumed to take of that GPU.
   */
  context_bytes: number;
  by_category: FitShares;
  /**
   * The largest first.
   */
  lines: FitLine[];
  /**
   * Common GPUs, the smallest first.
   */
  cards: FitCard[];
  /**
   * The script's own, if it was found.
   */
  batch_size: number | null;
  /**
   * It fits, and a quarter more does not. Null if none is known.
   */
  largest_batch: number | null;
  /**
   * Even for one sample.
   */
  is_too_large_for_any_batch: boolean;
  /**
   * The best first.
   */
  options: FitOption[];
  /**
   * Why the figure is only a lower bound.
   */
  gaps: string[];
  assumptions: string[];
  accuracy: string;
}
export interface FitShares {
  parameters: number;
  optimizer_state: number;
  gradients: number;
  /**
   * What forward computed, and backward needs.
   */
  activations: number;
  /**
   * Of backward, the optimizer and the kernels.
   */
  temporary: number;
  /**
   * Inputs, buffers and results without a graph.
   */
  other: number;
}
export interface FitLine {
  /**
   * 1-based, in `source.text` or in `file`.
   */
  line: number | null;
  /**
   * A further submitted file; null for the script itself.
   */
  file: string | null;
  /**
   * What this line allocated of the peak.
   */
  bytes: number;
}
export interface FitCard {
  name: string;
  card_bytes: number;
  fits: boolean | null;
}
/**
 * An edit that lowers the need. It is `verified` if a scaled-down run kept its results.
 */
export interface FitOption {
  summary: string;
  /**
   * A unified diff of `source.text` and of any further file.
   */
  diff: string;
  /**
   * The whole runnable script, repairs included.
   */
  code: string;
  /**
   * The new text of each further file that the fix edits.
   */
  files: {
    [k: string]: string;
  };
  verified: boolean;
  checks: Check[];
  /**
   * More than one, if edits are combined.
   */
  kinds: (
    | "no-grad"
    | "sum-first"
    | "attention"
    | "zero-grad"
    | "optimizer-step"
    | "accumulation"
    | "checkpointing"
    | "mixed-precision"
    | "optimizer"
    | "batch-size"
  )[];
  /**
   * What it costs in time, or how it changes the results.
   */
  cost: string;
  /**
   * The estimate for the edited script.
   */
  needs_bytes: number;
  is_complete: boolean;
  fits: boolean | null;
  changes_results: boolean;
}
export interface Graph {
  nodes: GraphNode[];
  edges: GraphEdge[];
  omitted_nodes: number;
}
export interface GraphNode {
  /**
   * 1-based, in `source.text` or in `file`.
   */
  line: number | null;
  /**
   * A further submitted file; null for the script itself.
   */
  file: string | null;
  id: number;
  kind: "op" | "leaf" | "holder";
  /**
   * The autograd node's name, or the variable's.
   */
  name: string;
  saved: SavedTensor[];
  /**
   * How many like nodes are folded into this one.
   */
  repeats: number;
  failing: boolean;
  /**
   * For a variable that the finding names and the graph does not lead to.
   */
  apart: ("constant" | "unreached") | null;
}
export interface SavedTensor {
  /**
   * The node's own name for it, such as `self` or `result`.
   */
  name: string;
  /**
   * Null once backward has freed it.
   */
  shape: number[] | null;
  dtype: string | null;
  bytes: number;
  state: "live" | "freed" | "overwritten";
}
export interface GraphEdge {
  source: number;
  target: number;
  /**
   * `next` runs as backward does; `holds` leaves a variable; `grad` is `.grad`.
   */
  kind: "next" | "holds" | "grad";
  /**
   * Part of a reference cycle that leaks.
   */
  in_cycle: boolean;
}
export interface Walkthrough {
  parts: GraphPart[];
  steps: WalkStep[];
}
/**
 * The nodes that one line built, or a leaf whose `.grad` has a graph.
 */
export interface GraphPart {
  /**
   * 1-based, in `source.text` or in `file`.
   */
  line: number | null;
  /**
   * A further submitted file; null for the script itself.
   */
  file: string | null;
  id: number;
  /**
   * `repeats` is for lines that ran again within the iteration.
   */
  kind: "line" | "repeats" | "leaf";
  /**
   * The operations, or the leaf's variable.
   */
  name: string;
  /**
   * Null for all that is older than the first step.
   */
  iteration: number | null;
}
/**
 * What one line did to the graph.
 */
export interface WalkStep {
  /**
   * 1-based, in `source.text` or in `file`.
   */
  line: number | null;
  /**
   * A further submitted file; null for the script itself.
   */
  file: string | null;
  /**
   * Counted from 1.
   */
  iteration: number;
  sentences: string[];
  /**
   * On the last step of an iteration.
   */
  left_behind: string;
  built_nodes: number;
  saved_bytes: number;
  /**
   * Saved bytes that backward freed.
   */
  freed_bytes: number;
  /**
   * Those that died, as nothing held them any more.
   */
  released_nodes: number;
  released_bytes: number;
  /**
   * Of the parts that are alive after the line.
   */
  states: PartState[];
  /**
   * Between those parts.
   */
  edges: GraphEdge[];
}
export interface PartState {
  part: number;
  nodes: number;
  /**
   * Without weights, and without what an older part saves.
   */
  saved_bytes: number;
  /**
   * Those whose saved tensors a backward has freed.
   */
  freed_nodes: number;
  /**
   * The variables that point straight at these nodes.
   */
  held_by: string[];
  is_new: boolean;
  is_overwritten: boolean;
  /**
   * Only a reference cycle keeps it alive.
   */
  is_stranded: boolean;
  failing: boolean;
}
export interface Repair {
  /**
   * 1-based, in `source.text` or in `file`.
   */
  line: number | null;
  /**
   * A further submitted file; null for the script itself.
   */
  file: string | null;
  description: string;
}
export interface Missing {
  /**
   * 1-based, in `source.text` or in `file`.
   */
  line: number | null;
  /**
   * A further submitted file; null for the script itself.
   */
  file: string | null;
  kind: "name" | "module" | "file";
  name: string;
}
/**
 * A Matplotlib figure, drawn again from its pixels. Its line is where it was shown or saved.
 */
export interface Plot {
  /**
   * 1-based, in `source.text` or in `file`.
   */
  line: number | null;
  /**
   * A further submitted file; null for the script itself.
   */
  file: string | null;
  png_base64: string;
  width: number;
  height: number;
}
/**
 * An error that the submitted text quotes.
 */
export interface QuotedError {
  /**
   * 1-based, in `source.text` or in `file`.
   */
  line: number | null;
  /**
   * A further submitted file; null for the script itself.
   */
  file: string | null;
  type: string;
  message: string;
  /**
   * Null if the code could not be run.
   */
  reproduced: boolean | null;
  /**
   * The same in words, and what changed between torch versions.
   */
  verdict: string;
}
export interface Environment {
  python: string;
  torch: string;
  device: "cpu" | "cuda";
  /**
   * The name of the real GPU, if one was used.
   */
  gpu: string | null;
  cuda_emulated: boolean;
  sandbox: string;
  seed: number;
}
export interface RulePage {
  code: string;
  group:
    | "The graph"
    | "Tensors that do not fit"
    | "Numbers"
    | "Memory"
    | "Training that silently fails"
    | "A model that does not learn"
    | "Several processes";
  title: string;
  /**
   * Paragraphs, with names in backticks.
   */
  explanation: string;
  /**
   * A script that gets this finding.
   */
  broken: string;
  /**
   * The same script, fixed.
   */
  mended: string;
}
