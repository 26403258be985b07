"""Libraries that take long to import. A script that uses them is forked from a server that has.

Only the names in this table reach such a server, so nothing of a script does.
"""

import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence

HEAVY: dict[str, tuple[str, ...]] = {
    "accelerate": ("accelerate",),
    "datasets": ("datasets",),
    "diffusers": ("diffusers.models.modeling_utils",),
    "lightning": ("lightning",),
    "matplotlib": ("matplotlib.pyplot", "matplotlib.backends.backend_agg"),
    "pandas": ("pandas",),
    "peft": ("peft",),
    "pytorch_lightning": ("pytorch_lightning",),
    "scipy": ("scipy.stats",),
    "seaborn": ("seaborn",),
    "sklearn": ("sklearn.datasets", "sklearn.metrics", "sklearn.model_selection"),
    "timm": ("timm",),
    "torch.compile": ("torch._inductor.compile_fx", "torch._dynamo.repro.after_dynamo"),
    "torchmetrics": ("torchmetrics",),
    "torchvision": ("torchvision",),
    # It imports its parts on first use.
    "transformers": (
        "transformers.modeling_utils",
        "transformers.modeling_layers",
        "transformers.generation.utils",
        "transformers.models.auto.modeling_auto",
        "transformers.models.auto.tokenization_auto",
        "transformers.trainer",
        *(f"transformers.models.{name}.modeling_{name}" for name in ("bert", "gpt2", "llama")),
    ),
}
"""Each library, and the modules of it that most scripts come to import."""


def load(names: Sequence[str]) -> list[str]:
    """Returns the top-level modules that this brought in."""
    before = set(sys.modules)
    # Arrow's allocator would start a thread, and a server that has one cannot fork.
    os.environ["JE_ARROW_MALLOC_CONF"] = "background_thread:false"
    for name in names:
        for module in HEAVY[name] if importlib.util.find_spec(name.partition(".")[0]) else ():
            importlib.import_module(module)
    return sorted(name for name in sys.modules.keys() - before if "." not in name)
