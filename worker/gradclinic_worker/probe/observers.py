"""The observers that a request can ask for, by name."""

from collections.abc import Callable

from gradclinic_worker.probe.cuda.emulation import CudaEmulation
from gradclinic_worker.probe.cycles import CycleRecorder
from gradclinic_worker.probe.debuggers import Debuggers
from gradclinic_worker.probe.distributed.changes import ChangeLens
from gradclinic_worker.probe.distributed.ranks import Ranks
from gradclinic_worker.probe.distributed.replicas import ReplicaRecorder
from gradclinic_worker.probe.distributed.screening import RankScreeningLens
from gradclinic_worker.probe.distributed.weights import WeightRecorder
from gradclinic_worker.probe.effects import EffectsRecorder
from gradclinic_worker.probe.failure import FailureRecorder
from gradclinic_worker.probe.functions import FunctionRecorder
from gradclinic_worker.probe.gpu.observer import RealGpu
from gradclinic_worker.probe.headless.keyboard import Keyboard
from gradclinic_worker.probe.headless.screen import Screen
from gradclinic_worker.probe.lenses.registry import LENSES
from gradclinic_worker.probe.loggers import Loggers
from gradclinic_worker.probe.memory import MemoryRecorder
from gradclinic_worker.probe.numerics import NumericsRecorder
from gradclinic_worker.probe.observer import Observer
from gradclinic_worker.probe.prediction.forecast import Forecast
from gradclinic_worker.probe.scratch_layer import ScratchLayer
from gradclinic_worker.probe.skimming import Skimmer
from gradclinic_worker.probe.step_limit import StepLimit
from gradclinic_worker.probe.training import TrainingRecorder

_KINDS: tuple[type[Observer], ...] = (
    ChangeLens,
    CudaEmulation,
    CycleRecorder,
    Debuggers,
    EffectsRecorder,
    FailureRecorder,
    Forecast,
    FunctionRecorder,
    Keyboard,
    Loggers,
    MemoryRecorder,
    NumericsRecorder,
    RankScreeningLens,
    Ranks,
    RealGpu,
    ReplicaRecorder,
    ScratchLayer,
    Screen,
    Skimmer,
    StepLimit,
    TrainingRecorder,
    WeightRecorder,
    *LENSES,
)
OBSERVERS: dict[str, Callable[..., Observer]] = {kind.name: kind for kind in _KINDS}
