import math
import textwrap

import pytest

from gradclinic_worker.analysis.estimate import Estimator
from gradclinic_worker.fragments.preparation import Prepared
from gradclinic_worker.model.submission import Options
from gradclinic_worker.runs.launcher import Launcher
from gradclinic_worker.runs.runner import Runner
from gradclinic_worker.source.project import Project

IMPORTS = "import torch, torch.nn as nn, torch.nn.functional as F\n"


@pytest.fixture
def estimate(sandbox):
    """Of a script that has the usual imports on its first line."""

    def run(code, sandbox=sandbox):
        text = IMPORTS + textwrap.dedent(code).lstrip("\n")
        project, options = Project(text, Prepared.untouched(text).lines), Options()

        return Estimator(Launcher(project, options, Runner(sandbox, math.inf)), 60).on_gpu()

    return run
