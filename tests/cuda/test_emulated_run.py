from itertools import pairwise

import pytest

ASKS_FIRST = """
    import torch
    print(torch.ones(1, device="cuda" if torch.cuda.is_available() else "cpu").device)
"""


@pytest.mark.parametrize(("device", "used"), [("auto", "cuda:0"), ("cpu", "cpu")])
def test_a_script_that_asks_first_gets_what_the_job_chose(diagnose, device, used):
    report = diagnose(ASKS_FIRST, device=device)
    assert report.stdout == f"{used}\n"
    assert report.environment.cuda_emulated == bool(report.repairs) == (device == "auto")


def test_a_script_that_insists_is_emulated_even_with_device_cpu(diagnose):
    report = diagnose("import torch\nprint(torch.ones(1).cuda().is_cuda)", device="cpu")
    assert report.stdout == "True\n" and report.environment.cuda_emulated
    assert [repair.line for repair in report.repairs] == [2]


def test_a_comment_does_not_ask_for_cuda(diagnose):
    assert not diagnose("import torch  # no cuda needed\ntorch.ones(1)").environment.cuda_emulated


def test_memory_counts_the_device_alone_and_in_blocks(diagnose):
    report = diagnose("""
        import torch
        from torch.cuda import max_memory_allocated, memory_allocated, reset_peak_memory_stats
        on_host = torch.ones(100_000)
        weight = torch.ones(1000).cuda().requires_grad_()
        print(memory_allocated())
        loss = weight.exp().sum() * 2
        print(memory_allocated())
        loss.backward()
        del loss
        print(memory_allocated(), max_memory_allocated() > memory_allocated())
        reset_peak_memory_stats()
        print(max_memory_allocated(), torch.cuda.memory_reserved())
    """)
    assert report.stdout.splitlines() == ["4096", "8704", "8192 True", "8192 2097152"]
    assert report.memory.final_bytes == 8000 and report.memory.peak_bytes < 20_000
    assert "emulated GPU" in report.memory.caveats[-1]


def test_a_leak_shows_as_it_would_on_a_gpu(diagnose):
    report = diagnose("""
        import torch
        for step in range(12):
            x = torch.ones(100, device="cuda", requires_grad=True)
            (3 * x**2).sum().backward(create_graph=True)
            print(torch.cuda.memory_allocated())
    """)
    levels = [int(line) for line in report.stdout.split()]
    (growth,) = {later - earlier for earlier, later in pairwise(levels)}
    assert growth >= 1024 and growth % 512 == 0
    assert report.findings[0].code == "grad-cycle"


def test_a_script_that_never_uses_the_card_has_its_host_memory_reported(diagnose):
    report = diagnose("import torch\ntorch.cuda.manual_seed(0)\nx = torch.ones(1000)")
    assert report.memory.final_bytes == 4000


def test_a_warning_names_the_scripts_line(diagnose):
    report = diagnose("import torch\ntorch.ones(1).cuda().std()")
    assert "script.py:2: UserWarning: std()" in report.stderr


def test_a_traceback_has_no_frame_of_the_emulation(diagnose):
    report = diagnose("import torch\ntorch.ones(2, requires_grad=True).cuda().backward()")
    functions = [frame.function for frame in report.traceback.frames]
    assert functions == ["<module>", "backward", "backward", "_make_grads"]


def test_a_function_that_names_the_card_has_its_gradient_checked(diagnose):
    report = diagnose("""
        import torch
        class Square(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return x * x * torch.ones(3).cuda()
            @staticmethod
            def backward(ctx, gradient):
                return 3 * gradient * ctx.saved_tensors[0]
        Square.apply(torch.rand(3, device="cuda", requires_grad=True)).sum().backward()
    """)
    assert [each.code for each in report.findings] == ["custom-function-gradient"]


SCALED = """
    import torch
    net = torch.nn.Linear(4, 1).cuda()
    optimizer = torch.optim.SGD(net.parameters(), 0.001)
    scaler = torch.amp.GradScaler(growth_interval={growth})
    for step in range({steps}):
        optimizer.zero_grad()
        with torch.autocast("cuda"):
            error = net(torch.ones(2, 4).cuda()) - 5
            loss = error.pow(2).mean(){term}
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    print(scaler.get_scale() < 65536)
"""


@pytest.mark.parametrize(("steps", "growth"), [(16, 2000), (3, 2000), (16, 2)])
def test_the_scalers_own_overflows_are_no_fault(diagnose, steps, growth):
    report = diagnose(SCALED.format(steps=steps, growth=growth, term=""))
    assert report.stdout == "True\n"
    assert report.findings == [] and report.forward_origin is None


def test_an_overflow_that_gets_past_the_scaler_is_put_down_to_it(diagnose):
    code = SCALED.format(steps=4, growth=2000, term="")
    code = code.replace("scaler.step(optimizer)", "optimizer.step()").replace("scaler.update()", "")
    assert "Call `scaler.step(optimizer)`" in diagnose(code).findings[0].explanation


@pytest.mark.parametrize(("steps", "first_bad"), [(8, 0), (40, 10)])
def test_a_nan_that_no_scale_cures_is_a_fault(diagnose, steps, first_bad):
    term = f" + (error.float().abs() * (step < {first_bad})).sqrt().mean()"
    (finding,) = diagnose(SCALED.format(steps=steps, growth=2000, term=term)).findings
    assert (finding.code, finding.severity, finding.line) == ("nan-backward", "warning", 9)
    assert "stopped learning" in finding.explanation


@pytest.mark.parametrize(
    "line",
    [
        "torch.ones(1).to('cuda:1')",
        "torch.cuda.CUDAGraph()",
        "torch.nn.DataParallel(torch.nn.Linear(1, 1).cuda(), [0, 1])",
        "torch.cuda.current_blas_handle()",
        "torch.cuda.memory_stats()['segment.all.current']",
    ],
)
def test_what_cannot_be_emulated_is_named_as_our_limit(diagnose, line):
    report = diagnose(f"import torch\n{line}")
    assert report.outcome == "not-runnable" and not report.findings
    assert "on line 2" in report.summary and "limit of gradclinic" in report.summary


def test_the_rest_of_an_installed_debugger_package_works(diagnose):
    report = diagnose("""
        from IPython.display import display
        from IPython.core.debugger import set_trace
        set_trace()
        display(3)
    """)
    assert (report.outcome, report.stdout) == ("ok", "3\n")


def test_debuggers_do_nothing_and_are_listed(diagnose):
    report = diagnose("""
        for _ in range(2):
            import pdb; pdb.set_trace()
        breakpoint()
        import ipdb; ipdb.set_trace()
        from IPython import embed; embed()
        print("through")
    """)
    assert report.stdout == "through\n"
    assert [repair.line for repair in report.repairs] == [2, 3, 4, 5]
