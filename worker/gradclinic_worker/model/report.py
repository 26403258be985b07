"""The report: the one format that the API, the store and every renderer share.

Stored reports must open in every later release. So a field is never renamed or removed, and a
new one needs a default.
"""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from gradclinic_worker.model.submission import SCRIPT_NAME

Outcome = Literal[
    "ok", "stopped", "exception", "timeout", "out-of-memory", "crashed", "not-runnable"
]
Phase = Literal["forward", "backward", "optimizer"]
Severity = Literal["error", "warning", "note"]
Basis = Literal["observed", "stand-ins", "reading"]
Verdict = Literal["clean", "problems", "inconclusive"]
EditVerdict = Literal["verified", "rejected", "undecided"]
Figure = bool | int | float | str | None

MAX_TIMELINE_POINTS = 2000


FindingGroup = Literal[
    "graph", "numbers", "tensors", "training", "memory", "learning", "distributed"
]
# Reports of format version 1 have no `group`, and renderers need to know these.
_MEMORY_CODES_OF_VERSION_1 = (
    "graph-retained",
    "graph-grows",
    "grad-cycle",
    "tensor-retained",
    "out-of-memory",
)


class Part(BaseModel):
    # A part that does not apply is null or empty, never absent, and the schema says so.
    # A command that only shows a report validates none, and starts sooner with `defer_build`.
    model_config = ConfigDict(json_schema_serialization_defaults_required=True, defer_build=True)


class Place(Part):
    line: int | None = Field(default=None, description="1-based, in `source.text` or in `file`.")
    file: str | None = Field(
        default=None, description="A further submitted file; null for the script itself."
    )


class Cell(Part):
    number: int = Field(description="Its position among all of the notebook's cells, from 1.")
    first_line: int = Field(description="In `source.text`.")


class Source(Part):
    text: str = Field(description="The text as it was submitted, decoded.")
    name: str = Field(default=SCRIPT_NAME, description="The script's path in frames and diffs.")
    files: dict[str, str] = Field(
        default={}, description="The text of each further source file that the report points into."
    )
    cells: list[Cell] = Field(default=[], description="For a notebook: its code cells.")


class Frame(Part):
    file: str = Field(description="`source.name`, a further submitted file, or a library's file.")
    line: int
    function: str
    code: str = Field(description="The text of the line, without its indentation.")
    in_snippet: bool = Field(description="Whether the frame is in submitted code.")
    column: int | None = Field(
        default=None, description="Where the running expression starts in the whole line, from 0."
    )
    end_column: int | None = None


class TensorInfo(Part):
    name: str
    shape: list[int] | None
    dtype: str
    requires_grad: bool


class Traceback(Place):
    """An exception. Its `line` is the innermost line of the submitted code."""

    type: str = Field(description="The bare class name.")
    message: str
    frames: list[Frame] = Field(default=[], description="Outermost first.")
    tensors: list[TensorInfo] = Field(default=[], description="Those named on the failing line.")
    cause: "Traceback | None" = Field(default=None, description="The chained exception.")
    cause_kind: Literal["cause", "context"] | None = Field(
        default=None, description="`cause` for `raise ... from`; `context` for one being handled."
    )


class ForwardOrigin(Place):
    """The forward op behind an error in backward, or behind the first non-finite gradient."""

    node: str = Field(description="The autograd node, such as `SqrtBackward0`.")
    reason: Literal["error", "non-finite-gradient"] = "error"
    frames: list[Frame] = Field(default=[], description="Submitted code only, outermost first.")
    differentiated_at: Place | None = Field(
        default=None, description="In a double backward, the call that built the node from the op."
    )


class ScriptWarning(Place):
    category: str
    message: str
    count: int = 1


class CategoryBytes(Part):
    parameters: int = 0
    gradients: int = 0
    optimizer_state: int = 0
    saved_for_backward: int = 0
    other: int = 0


class TimelinePoint(Place):
    t_ms: float = Field(description="Since the script started.")
    phase: Phase = Field(description="`forward` is all that is neither backward nor a step.")
    step: int = Field(description="Optimizer steps finished so far.")
    bytes: int
    by_category: CategoryBytes
    graph_nodes: int = Field(default=0, description="Live autograd nodes.")
    rss_bytes: int = Field(default=0, description="Resident memory, the interpreter included.")
    reserved_bytes: int | None = Field(
        default=None, description="On a real GPU: what torch's caching allocator holds."
    )


class LineBytes(Place):
    """Live bytes that one line allocated. With no `line`: those that are unattributed."""

    peak_bytes: int = Field(description="At the moment of the script's peak.")
    final_bytes: int


class CardFill(Place):
    """Its `line` is the loop in which the GPU fills, or without one the line that fills it."""

    card_bytes: int
    fills: bool
    iteration: int | None = Field(default=None, description="Of that loop, counted from 1.")


class Prediction(Place):
    """How the estimate was made. Its `line` allocates the most of what is alive at the peak."""

    method: Literal["fake-tensors", "extrapolation", "none"]
    explanation: str
    line_bytes: int | None = Field(default=None, description="That line's share of the peak.")
    growth_bytes_per_iteration: int | None = None
    is_lower_bound: bool = Field(
        default=False, description="Part of the script was not counted, so it may need far more."
    )
    cards: list[CardFill] = Field(
        default=[], description="A GPU is left out if it is not known whether it would fill."
    )


class Memory(Part):
    """Live tensor storage on the device that the script computes on."""

    peak_bytes: int = 0
    final_bytes: int = 0
    is_cut_short: bool = Field(
        default=False, description="Recording stopped before the run did, and so do the figures."
    )
    peak_line: int | None = None
    peak_file: str | None = None
    peak_reserved_bytes: int | None = Field(
        default=None, description="On a real GPU: the most that torch's caching allocator held."
    )
    device_bytes: int | None = Field(
        default=None, description="A real GPU's memory, or the job's cap on a real or emulated one."
    )
    is_device_full: bool = Field(
        default=False, description="The script ran out of the GPU's memory, and not of the host's."
    )
    timeline: list[TimelinePoint] = Field(default=[], max_length=MAX_TIMELINE_POINTS)
    lines: list[LineBytes] = Field(
        default=[],
        description="Largest at the peak first. They add up to the peak, and to the final bytes.",
    )
    predicted_peak_bytes: int | None = Field(
        default=None,
        description="An estimate, for a script that was too large to finish. "
        "See `prediction.is_lower_bound`.",
    )
    prediction: Prediction | None = Field(
        default=None, description="For a script that ran out of memory, or grew until its timeout."
    )
    caveats: list[str] = Field(default=[], description="What this run's figures leave out.")


class TrainingStep(Part):
    """A figure is null if it was not measured, or was not finite."""

    step: int = Field(description="Counted from 1.")
    loss: float | None = Field(description="The mean, if several backward calls led to the step.")
    learning_rate: float | None = Field(description="The highest of the optimizer's groups.")
    gradient_norm: float | None = Field(description="As the optimizer used it, after clipping.")
    update_size: float | None = Field(
        default=None, description="As a share of the weights' norm. Estimated, at some steps."
    )


class LayerState(Place):
    """A layer that has a mode, or whose units can stop learning, as it was seen in training."""

    kind: Literal["dropout", "batch_norm", "relu", "tanh", "sigmoid"]
    mode: Literal["train", "eval"] | None = None
    dead_share: float | None = Field(default=None, description="Units that were 0 for a batch.")
    saturated_share: float | None = Field(
        default=None, description="Values at an end of the range."
    )


class Training(Place):
    """The steps of one optimizer. Its `line` goes backward."""

    optimizer: str | None = Field(default=None, description="Null for updates by hand.")
    total_steps: int
    steps: list[TrainingStep] = Field(max_length=500, description="Evenly thinned.")
    constant_loss: float | None = Field(
        default=None, description="An estimate of the loss of a model that ignores its input."
    )
    layers: list[LayerState] = []


class RelatedLine(Place):
    label: str = Field(description="What happens there, such as `saved for backward here`.")


class Check(Part):
    """One comparison between the script and its fixed version."""

    name: str
    passed: bool
    before: Figure = None
    after: Figure = None
    detail: str = ""


class Fix(Part):
    summary: str
    diff: str = Field(description="A unified diff of `source.text` and of any further file.")
    code: str = Field(description="The whole runnable script, repairs included.")
    files: dict[str, str] = Field(
        default={}, description="The new text of each further file that the fix edits."
    )
    verified: bool
    checks: list[Check] = []


class Finding(Place):
    """One problem. Its `line` is the cause: where a person would edit."""

    code: str
    group: FindingGroup | None = Field(default=None, description="What the finding is about.")
    severity: Severity
    title: str = Field(description="One sentence. Names from the script stand in backticks.")
    explanation: str = Field(description="Why it happens, and what to do.")
    label: str = Field(default="", description="What happens on the cause line.")
    related: list[RelatedLine] = []
    evidence: dict[str, Figure] = Field(
        default={}, description="Measured figures. A key with `bytes` in it counts bytes."
    )
    ranks: list[int] = Field(
        default=[], description="With several processes: the ranks on which it was seen."
    )
    basis: Basis = "observed"
    fix: Fix | None = None
    alternatives: list[Fix] = Field(
        default=[], description="Edits that the evidence cannot tell apart. None is verified."
    )
    question: str = Field(default="", description="What decides between the `alternatives`.")

    @model_validator(mode="after")
    def _fill_stored_group(self) -> Self:
        if self.group is None and self.code in _MEMORY_CODES_OF_VERSION_1:
            self.group = "memory"
        return self


FitOptionKind = Literal[
    "no-grad",
    "sum-first",
    "attention",
    "zero-grad",
    "optimizer-step",
    "accumulation",
    "checkpointing",
    "mixed-precision",
    "optimizer",
    "batch-size",
]


class FitOption(Fix):
    """An edit that lowers the need. It is `verified` if a scaled-down run kept its results."""

    kinds: list[FitOptionKind] = Field(description="More than one, if edits are combined.")
    cost: str = Field(description="What it costs in time, or how it changes the results.")
    needs_bytes: int = Field(description="The estimate for the edited script.")
    is_complete: bool
    fits: bool | None
    changes_results: bool


class FitShares(Part):
    parameters: int = 0
    optimizer_state: int = 0
    gradients: int = 0
    activations: int = Field(default=0, description="What forward computed, and backward needs.")
    temporary: int = Field(default=0, description="Of backward, the optimizer and the kernels.")
    other: int = Field(default=0, description="Inputs, buffers and results without a graph.")


class FitLine(Place):
    bytes: int = Field(description="What this line allocated of the peak.")


class FitCard(Part):
    name: str
    card_bytes: int
    fits: bool | None


class Fit(Place):
    """An estimate of the GPU memory that the script needs. Its `line` runs at the peak."""

    needs_bytes: int = Field(default=0, description="As `torch.cuda.max_memory_allocated`.")
    reserved_bytes: int = Field(
        default=0, description="As `torch.cuda.max_memory_reserved`, on a GPU with room to spare."
    )
    is_complete: bool = Field(default=False, description="False if it is only a lower bound.")
    fits: bool | None = Field(default=None, description="Never true for a lower bound.")
    card_bytes: int = Field(description="`gpu_memory_mb`, else the node's GPU, else 24 GiB.")
    context_bytes: int = Field(description="What CUDA itself is assumed to take of that GPU.")
    by_category: FitShares = Field(default=FitShares(), description="They add up to the need.")
    lines: list[FitLine] = Field(default=[], description="The largest first.")
    cards: list[FitCard] = Field(default=[], description="Common GPUs, the smallest first.")
    batch_size: int | None = Field(default=None, description="The script's own, if it was found.")
    largest_batch: int | None = Field(
        default=None, description="It fits, and a quarter more does not. Null if none is known."
    )
    is_too_large_for_any_batch: bool = Field(default=False, description="Even for one sample.")
    options: list[FitOption] = Field(default=[], description="The best first.")
    gaps: list[str] = Field(default=[], description="Why the figure is only a lower bound.")
    assumptions: list[str] = []
    accuracy: str = "This estimate follows torch's source. It has not been checked on a GPU."


class Judgement(Part):
    """What the checks of a verified fix say about the edit in the option `candidate`."""

    verified: bool
    verdict: EditVerdict = Field(description="`undecided` if the runs cannot tell.")
    summary: str = Field(description="What the pass proves, or the main reason against it.")
    checks: list[Check] = []
    code: str = Field(default="", description="The edited script.")
    diff: str = Field(default="", description="Of the script. Other edited files are only named.")
    findings: list[Finding] = Field(
        default=[], description="Those of the edited script. Their lines are lines of `code`."
    )


class SavedTensor(Part):
    name: str = Field(description="The node's own name for it, such as `self` or `result`.")
    shape: list[int] | None = Field(default=None, description="Null once backward has freed it.")
    dtype: str | None = None
    bytes: int = 0
    state: Literal["live", "freed", "overwritten"] = "live"


class GraphNode(Place):
    id: int
    kind: Literal["op", "leaf", "holder"]
    name: str = Field(description="The autograd node's name, or the variable's.")
    saved: list[SavedTensor] = []
    repeats: int = Field(default=1, description="How many like nodes are folded into this one.")
    failing: bool = False
    apart: Literal["constant", "unreached"] | None = Field(
        default=None,
        description="For a variable that the finding names and the graph does not lead to.",
    )


class GraphEdge(Part):
    source: int
    target: int
    kind: Literal["next", "holds", "grad"] = Field(
        description="`next` runs as backward does; `holds` leaves a variable; `grad` is `.grad`."
    )
    in_cycle: bool = Field(default=False, description="Part of a reference cycle that leaks.")


class Graph(Part):
    nodes: list[GraphNode]
    edges: list[GraphEdge]
    omitted_nodes: int = 0


class GraphPart(Place):
    """The nodes that one line built, or a leaf whose `.grad` has a graph."""

    id: int
    kind: Literal["line", "repeats", "leaf"] = Field(
        description="`repeats` is for lines that ran again within the iteration."
    )
    name: str = Field(description="The operations, or the leaf's variable.")
    iteration: int | None = Field(description="Null for all that is older than the first step.")


class PartState(Part):
    part: int
    nodes: int
    saved_bytes: int = Field(description="Without weights, and without what an older part saves.")
    freed_nodes: int = Field(description="Those whose saved tensors a backward has freed.")
    held_by: list[str] = Field(description="The variables that point straight at these nodes.")
    is_new: bool
    is_overwritten: bool
    is_stranded: bool = Field(description="Only a reference cycle keeps it alive.")
    failing: bool


class WalkStep(Place):
    """What one line did to the graph."""

    iteration: int = Field(description="Counted from 1.")
    sentences: list[str]
    left_behind: str = Field(default="", description="On the last step of an iteration.")
    built_nodes: int
    saved_bytes: int
    freed_bytes: int = Field(description="Saved bytes that backward freed.")
    released_nodes: int = Field(description="Those that died, as nothing held them any more.")
    released_bytes: int
    states: list[PartState] = Field(description="Of the parts that are alive after the line.")
    edges: list[GraphEdge] = Field(description="Between those parts.")


class Walkthrough(Part):
    parts: list[GraphPart]
    steps: list[WalkStep]


class Repair(Place):
    description: str


class Missing(Place):
    kind: Literal["name", "module", "file"]
    name: str


class Plot(Place):
    """A Matplotlib figure, drawn again from its pixels. Its line is where it was shown or saved."""

    png_base64: str
    width: int
    height: int


class QuotedError(Place):
    """An error that the submitted text quotes."""

    type: str
    message: str
    reproduced: bool | None = Field(description="Null if the code could not be run.")
    verdict: str = Field(description="The same in words, and what changed between torch versions.")


class Environment(Part):
    python: str
    torch: str
    device: Literal["cpu", "cuda"] = "cpu"
    gpu: str | None = Field(default=None, description="The name of the real GPU, if one was used.")
    cuda_emulated: bool = False
    sandbox: str
    seed: int


class Report(Part):
    schema_version: Literal[1] = 1
    outcome: Outcome
    verdict: Verdict | None = Field(
        default=None, description="Null in a report that was stored before this field existed."
    )
    coverage: list[str] = Field(
        default=[], description="What was not run or not checked, and what to do about it."
    )
    summary: str = Field(default="", description="How the run ended, in a sentence or two.")
    exit_code: int | None = Field(default=None, description="Null if the script did not exit.")
    stopped_at: Place | None = Field(
        default=None, description="The line that was running at a timeout, a kill or a crash."
    )
    duration_ms: float = Field(default=0, description="Of the traced run.")
    source: Source
    stdout: str = ""
    stderr: str = ""
    warnings: list[ScriptWarning] = []
    traceback: Traceback | None = None
    forward_origin: ForwardOrigin | None = None
    memory: Memory = Memory()
    memory_after_fix: Memory | None = Field(
        default=None, description="Of a run with the first finding's fix, if that is verified."
    )
    training: Training | None = Field(default=None, description="For a script that trains.")
    training_after_fix: Training | None = Field(
        default=None, description="Of a run with the first finding's fix, if that is verified."
    )
    findings: list[Finding] = Field(default=[], description="Most important first.")
    candidate: Judgement | None = Field(default=None, description="With the option `candidate`.")
    fit: Fit | None = Field(
        default=None, description="With the option `fit`, or if a GPU script was too large to run."
    )
    graph: Graph | None = None
    walkthrough: Walkthrough | None = Field(
        default=None, description="How the graph changes, line by line, around the first finding."
    )
    repairs: list[Repair] = []
    missing: list[Missing] = []
    used_stand_ins: bool = Field(default=False, description="Whether the run had made-up parts.")
    plots: list[Plot] = []
    quoted_error: QuotedError | None = None
    environment: Environment
