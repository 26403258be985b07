"""PyTorch's messages, in today's wording and in older ones, for runs and for pasted errors.

The first that matches counts. Those that a rule asks for have a name.
"""

from gradclinic_worker.catalog import (
    calls,
    distributed,
    graphs,
    loading,
    nan_and_memory,
    shapes,
    types,
)

MESSAGES = (
    *loading.MESSAGES,
    *graphs.MESSAGES,
    *shapes.MESSAGES,
    *types.MESSAGES,
    *nan_and_memory.MESSAGES,
    *calls.MESSAGES,
    *distributed.MESSAGES,
)
