"""The compiler stands for the heavy libraries here, as it needs nothing but torch."""

import pytest

from gradclinic_worker.source.library_use import heavy_libraries

LOOKS = """
    import sys, torch
    print("torch._inductor.compile_fx" in sys.modules, hasattr(torch, "left_behind"))
    torch.left_behind = True
"""
COMPILES = "    torch.compile\n"


def test_only_a_script_that_needs_a_library_finds_it_imported_and_nothing_stays(diagnose):
    printed = [diagnose(code).stdout for code in (LOOKS + COMPILES, LOOKS + COMPILES, LOOKS)]
    assert printed == ["True False\n", "True False\n", "False False\n"]


def test_a_module_of_the_project_does_not_give_way_to_one_that_came_with_a_library(diagnose):
    code = "import filelock, torch\ntorch.compile\nprint(filelock.OWNER)\n"
    assert diagnose(code, files={"filelock.py": "OWNER = 'the project'"}).stdout == "the project\n"


def test_a_library_that_was_imported_ahead_can_start_processes(diagnose):
    code = "import joblib, sklearn\nprint(joblib.effective_n_jobs(2))"
    assert diagnose(code).stdout == "2\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("import os, lightning.pytorch as pl\nfrom peft import x", ["lightning", "peft"]),
        (
            "import matplotlib.pyplot as plt, numpy\nfrom sklearn import svm",
            ["matplotlib", "sklearn"],
        ),
        ("import matplotlib\nmatplotlib.pyplot.plot([1])", []),
        ("def f():\n    from transformers.models import bert\n", ["transformers"]),
        ("# import transformers\nimport transformers_notes\nfrom . import peft", []),
        ("import os\nos.environ['HF_HOME'] = 'cache'\nimport transformers", []),
    ],
)
def test_which_libraries_are_imported_ahead(text, expected):
    assert heavy_libraries({"script.py": text.encode()}) == expected
