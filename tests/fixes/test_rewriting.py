"""The editor only parses, and these texts are our own, so it is called here without a sandbox."""

import ast
import textwrap

import pytest

from gradclinic_worker import edits
from gradclinic_worker.edits.rewriting.editor import rewrite
from gradclinic_worker.model.location import Location
from gradclinic_worker.trace.fact import StackFact

HEAD = "import torch\n"


def line(number):
    return Location("script.py", number)


def script(text):
    return HEAD + textwrap.dedent(text).strip("\n") + "\n"


def edited(text, make_edits):
    """`make_edits` is given a function that finds an expression as the probe would name it."""
    text = script(text)

    def at(code):
        nodes = ast.walk(ast.parse(text))
        node = next(
            n for n in nodes if isinstance(n, ast.expr | ast.AugAssign) and code_of(n) == code
        )
        span = (node.lineno, node.col_offset, node.end_lineno, node.end_col_offset)
        return StackFact(locations=[line(node.lineno)], spans=[span])

    def code_of(node):
        return ast.get_source_segment(text, node)

    changes = make_edits(at)
    changes = [each.as_json() for each in (changes if isinstance(changes, list) else [changes])]
    return (rewrite({"script.py": text}, [changes])[0] or {}).get("script.py")


@pytest.mark.parametrize(
    ("before", "edit", "after"),
    [
        ("y = f(x)  # why", lambda at: edits.Wrap(at("f(x)"), "{}.sum()"), "y = f(x).sum()  # why"),
        ("y = a  +  b", lambda at: edits.Wrap(at("a  +  b"), "{}.sum()"), "y = (a  +  b).sum()"),
        ("y = 2 * f(x)", lambda at: edits.Wrap(at("f(x)"), "{} - 1"), "y = 2 * (f(x) - 1)"),
        ("y = 2 * (a + b)", lambda at: edits.Wrap(at("a + b"), "g({})"), "y = 2 * g(a + b)"),
        ("é = 'ü' + f(x)", lambda at: edits.Wrap(at("f(x)"), "{}.t()"), "é = 'ü' + f(x).t()"),
        ("y += a - b\ny", lambda at: edits.OutOfPlace(at("y += a - b")), "y = y + (a - b)\ny"),
        ("y.mul_(2)\ny", lambda at: edits.OutOfPlace(at("y.mul_(2)")), "y = y.mul(2)\ny"),
        ("y[0] = 1\ny", lambda at: edits.OutOfPlace(at("y[0]")), "y = y.clone()\ny[0] = 1\ny"),
        ("y = 2 * float(a + b)", lambda at: edits.Unwrap(at("float(a + b)")), "y = 2 * (a + b)"),
        ("y = x.detach().cpu().numpy()", lambda at: edits.Unwrap(at("x.detach()")), "y = x"),
        ("y = x.view(-1)", lambda at: edits.Recast(at("x.view(-1)"), "{}.t()"), "y = x.t()"),
        (
            "y = torch.sqrt(x)",
            lambda at: edits.WrapOperand(at("torch.sqrt(x)"), 0, "({} + 1)"),
            "y = torch.sqrt(x + 1)",
        ),
        ("x.sqrt()", lambda at: edits.WrapOperand(at("x.sqrt()"), 0, "{} + 1"), "(x + 1).sqrt()"),
        ("E(5, 8)", lambda at: edits.WrapOperand(at("E(5, 8)"), 0, "{} + 1"), "E(6, 8)"),
        ("L(5, 8)", lambda at: edits.SetArgument(at("L(5, 8)"), "size", "7", 0), "L(7, 8)"),
        ("f(x, a=1)", lambda at: edits.SetArgument(at("f(x, a=1)"), "a", None), "f(x)"),
        (
            "f(\n    x,  # why\n)",
            lambda at: edits.SetArgument(at("f(\n    x,  # why\n)"), "a", "1"),
            "f(\n    x,  # why\n    a=1,\n)",
        ),
        (
            "g(y, retain_graph=True)",
            lambda at: edits.SetArgument(at("g(y, retain_graph=True)"), "create_graph", "True"),
            "g(y, create_graph=True)",
        ),
        (
            "c(lambda p: p * k, x)",
            lambda at: edits.BindInLambda(at("c(lambda p: p * k, x)"), ["k"]),
            "c(lambda p, k=k: p * k, x)",
        ),
        (
            "x = d(x, x.size(0), x=1)",
            lambda at: edits.WrapName(line(2), "x", "{}.detach()"),
            "x = d(x.detach(), x.size(0), x=1)",
        ),
        (
            "h.append({'a': a, 'b': b})",
            lambda at: edits.WrapStored(line(2), "{}.item()", "['b']"),
            "h.append({'a': a, 'b': b.item()})",
        ),
        (
            "hook(lambda o: h.append(o))",
            lambda at: edits.WrapStored(line(2), "{}.detach()"),
            "hook(lambda o: h.append(o.detach()))",
        ),
        (
            "y[0] *= 2\ny",
            lambda at: edits.OutOfPlace(at("y[0] *= 2")),
            "y = y.clone()\ny[0] *= 2\ny",
        ),
        ("E(n + 1)", lambda at: edits.WrapOperand(at("E(n + 1)"), 0, "{} + 2"), "E(n + 3)"),
        ("if c is None:\n    c = f()", lambda at: edits.Uncache(line(3)), "c = f()"),
        (
            "def f():\n    m.hook(g)\n    m(x)\n    return y",
            lambda at: edits.RemoveHook(line(3)),
            "def f():\n    handle = m.hook(g)\n    m(x)\n    handle.remove()\n    return y",
        ),
        (
            "t = u.numpy()\np = x.detach().numpy()\nd = np.sum(p - t, axis=1)\ny = torch.tensor(d)",
            lambda at: edits.StayInTorch(line(3)),
            "t = u\np = x\nd = torch.sum(p - t, dim=1)\ny = d",
        ),
        (
            "y = T([p.item() for p in ps], requires_grad=True)",
            lambda at: edits.StackItems(
                at("T([p.item() for p in ps], requires_grad=True)"), "stack"
            ),
            "y = torch.stack(ps)",
        ),
        (
            "d = grad(u, p.view(-1))[0]",
            lambda at: edits.DifferentiateByWhole(at("grad(u, p.view(-1))"), at("p.view(-1)")),
            "d = grad(u, p)[0].view(-1)",
        ),
        (
            "class A:\n  def __init__(self):\n    self.k = None\n    f()\n  def f(self, x):\n"
            "    if self.k is None:\n      self.k = torch.L(len(x), 2).to(d)\n    g()",
            lambda at: edits.MakeInConstructor(at("torch.L(len(x), 2)"), [7]),
            "class A:\n  def __init__(self):\n    f()\n    self.k = torch.L(7, 2)\n"
            "  def f(self, x):\n    g()",
        ),
        ("a.f(); b()  # why", lambda at: edits.Replace(at("a.f()"), "a = 1"), "a = 1; b()  # why"),
        ("y = 2 * a", lambda at: edits.Replace(at("a"), "b + c"), "y = 2 * (b + c)"),
        ("y = a / b", lambda at: edits.Wrap(at("b"), "{} + 1"), "y = a / (b + 1)"),
        ("S(a, b)", lambda at: edits.InsertArgument(at("b"), "c"), "S(a, c, b)"),
        (
            "w = torch.empty(3)",
            lambda at: edits.RenameCallee(at("torch.empty(3)"), "ones"),
            "w = torch.ones(3)",
        ),
        (
            "w = r(3, requires_grad=True) * 2",
            lambda at: edits.MakeLeaf(line(2)),
            "w = (r(3) * 2).requires_grad_()",
        ),
        ("w = Parameter(z).to(d)", lambda at: edits.MakeLeaf(line(2)), "w = Parameter(z.to(d))"),
        (
            "d = grad(u, p[:, 0])[0]",
            lambda at: edits.DifferentiateByWhole(at("grad(u, p[:, 0])"), at("p[:, 0]")),
            "d = grad(u, p)[0][:, 0]",
        ),
        (
            "y.backward(v, create_graph=True)\nf(x.grad)",
            lambda at: edits.BackwardToGrad(at("y.backward(v, create_graph=True)")),
            "(x_grad,) = torch.autograd.grad(y, x, v, create_graph=True)\nf(x_grad)",
        ),
        (
            "a.backward()\nb = f()\nb.backward()  # why",
            lambda at: edits.MergeBackwards(line(2), line(4)),
            "b = f()\n(a + b).backward()  # why",
        ),
        (
            "# why\nw -= w.grad\nb -= b.grad\nf()",
            lambda at: edits.WithoutGrad(line(3)),
            "# why\nwith torch.no_grad():\n    w -= w.grad\n    b -= b.grad\nf()",
        ),
        (
            "with torch.no_grad():\n    a = 1  # why",
            lambda at: edits.WithGrad(line(2)),
            "a = 1  # why",
        ),
        ("@torch.no_grad()\ndef f(): pass", lambda at: edits.WithGrad(line(2)), "def f(): pass"),
        (
            "# why\na = f()\nb = g(a)\nc = 1\nstep()",
            lambda at: edits.Move(line(3), "after", line(6)),
            "c = 1\nstep()\n# why\na = f()\nb = g(a)",
        ),
        (
            "o = f()\na = g(o)\nb = h(o)\na.backward()\nstep()",
            lambda at: edits.Move(line(2), "after", line(6)),
            "o = f()\na = g(o)\na.backward()\nstep()\no = f()\nb = h(o)",
        ),
        (
            "for i in r:\n\tif i:\n\t\tf()\n\tg()",
            lambda at: [
                edits.Insert(line(4), "loop-end", "a()"),
                edits.Insert(line(4), "block-end", "b()"),
            ],
            "for i in r:\n\tif i:\n\t\tf()\n\t\tb()\n\tg()\n\ta()",
        ),
        (
            "class A:\n  def i(self):\n    self.w = 1\n    self.k = self.w + 1\n"
            "  def f(self): 2 * self.k",
            lambda at: edits.InlineAttribute(line(5)),
            "class A:\n  def i(self):\n    self.w = 1\n  def f(self): 2 * (self.w + 1)",
        ),
        (
            "for layer in layers:\n    x = layer(x)",
            lambda at: edits.CheckpointLoop(line(3)),
            "from torch.utils.checkpoint import checkpoint\n"
            "for layer in layers:\n    x = checkpoint(layer, x, use_reentrant=False)",
        ),
    ],
)
def test_an_edit_changes_what_it_names_and_nothing_else(before, edit, after):
    assert edited(before, edit) == script(after)


def test_a_call_in_a_chain_is_found_by_the_position_of_its_method():
    call = StackFact(locations=[line(3)], spans=[(3, 5, 3, 10)])
    changed = edited("y = (x\n    .sum())", lambda _: edits.Wrap(call, "{}.abs()"))
    assert changed == script("y = (x\n    .sum()).abs()")


def test_an_output_joins_the_tensors_that_a_function_saves():
    text = """
        class F:
            def forward(ctx, x):
                ctx.save_for_backward(x)
                y = x.exp()
                ctx.y = y
            def backward(ctx, grad):
                (x,) = ctx.saved_tensors
                return grad * ctx.y
    """
    assert edited(text, lambda _: edits.SaveOnContext(line(6), "y")) == script("""
        class F:
            def forward(ctx, x):
                y = x.exp()
                ctx.save_for_backward(x, y)
            def backward(ctx, grad):
                x, y = ctx.saved_tensors
                return grad * y
    """)


@pytest.mark.parametrize(
    ("text", "edit"),
    [
        (
            "f(x)",
            lambda at: edits.Wrap(StackFact(locations=[line(2)], spans=[(2, 1, 2, 2)]), "{}.t()"),
        ),
        ("f(x)", lambda at: edits.Insert(Location("absent.py", 2), "after", "g()")),
        ("f(x)", lambda at: edits.Move(line(2), "after", Location("other.py", 1))),
        ("f(x)", lambda at: edits.Replace(at("x"), "y = 1")),
        ("f(x)", lambda at: edits.SetArgument(at("f(x)"), "a", None)),
        ("f(x)", lambda at: [edits.Wrap(at("x"), "{}.t()"), edits.MakeLeaf(line(2))]),
        ("f(x + 1e-12)", lambda at: edits.Wrap(at("x + 1e-12"), "{} + 1e-12")),
        ("model(x).mean()", lambda at: edits.Recast(at("model(x).mean()"), "{}.sum() / len({})")),
        ("if training:\n    c = f()", lambda at: edits.Uncache(line(3))),
        ("y = np.std(x.numpy())", lambda at: edits.StayInTorch(line(2))),
        # The caller would no longer see the write.
        ("def f(q):\n    q += 1", lambda at: edits.OutOfPlace(at("q += 1"))),
        ("for p in ps:\n    p -= 1", lambda at: edits.OutOfPlace(at("p -= 1"))),
        (
            "a.backward()\nprint(w.grad)\nb.backward()",
            lambda at: edits.MergeBackwards(line(2), line(4)),
        ),
        ("a.backward()\na = f()\na.backward()", lambda at: edits.MergeBackwards(line(2), line(4))),
        (
            "for i in r:\n    a = f(i)\n    t += g(a)\nprint(a)",
            lambda at: edits.CheckpointLoop(line(3)),
        ),
        (
            "for i in r:\n    a = f(i)\n    a.mul_(2)\n    t += a",
            lambda at: edits.CheckpointLoop(line(3)),
        ),
    ],
)
def test_an_edit_that_does_not_apply_gives_no_text(text, edit):
    assert edited(text, edit) is None


def test_a_variable_is_found_whatever_its_quotes_and_brackets():
    edit = edits.WrapName(line(2), "stats['loss']", "{}.item()")
    assert edited('total += (stats["loss"])', lambda at: edit) == script(
        'total += stats["loss"].item()'
    )


def test_a_comment_changes_no_edit():
    text = """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()  # self.linear is made later
            def forward(self, x):
                return nn.Linear(2, 2)(x)
    """
    new = edited(text, lambda at: edits.MakeInConstructor(at("nn.Linear(2, 2)"), [2, 2]))
    assert "return self.linear(x)" in new
