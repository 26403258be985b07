"""The edits that a rule can propose. They are plain data: `rewriting/` carries them out.

In a template, `{}` stands for the expression that was there.
"""

from dataclasses import dataclass
from typing import Literal

from gradclinic_worker.fixes.identities import Idioms
from gradclinic_worker.trace.fact import LayerFact, StackFact

Edit = dict[str, object]
Side = Literal["before", "after", "loop-start", "loop-end", "block-end"]
Keeps = Literal["results", "forward", "first-loss", "nothing"]


@dataclass(frozen=True)
class Proposal:
    summary: str
    edits: list[Edit]
    keeps: Keeps = "first-loss"
    """What must not change: every loss and gradient, every loss, or the first loss."""
    may_cut: bool = False
    """The edit is meant to stop gradients that reach tensors which nothing updates from them."""
    cuts_failed_loss: bool = False
    """It may also stop those of a loss whose backward failed, and so never came to a step."""
    uncovers: bool = False
    """The edit takes away what hid the real fault, so the script may now fail, or fail sooner."""
    doubt: float = 1.0
    """For an error that has rival explanations. See `doubts.py`."""
    stands_alone: bool = False
    """It is an explanation of its own, and a rival of the rule's other proposals."""
    cause: tuple[int, str] | None = None
    """If it stands alone and wins: the line and the title that the finding then gets."""
    exact_form: list[Edit] | None = None
    """Edits that are harder to read, and keep the forward values. It must act as they do."""


def _at(stack: StackFact) -> Edit:
    """The expression that the innermost frame was running."""
    return {"line": stack.spot, "span": stack.spans[-1] if stack.spans else None}


def wrap(stack: StackFact, template: str) -> Edit:
    return {"action": "wrap", **_at(stack), "template": template}


def wrap_operand(stack: StackFact, index: int, template: str) -> Edit:
    """Of a call or an operator. The tensor whose method is called is operand 0."""
    return {"action": "wrap_operand", **_at(stack), "index": index, "template": template}


def guard_for_backward(stack: StackFact, indices: list[int], template: str) -> Edit:
    """Like `wrap_operand`, but a result that was not finite stays as it was."""
    return {"action": "guard_for_backward", **_at(stack), "indices": indices, "template": template}


def wrap_argument(stack: StackFact, keyword: str, position: int, template: str) -> Edit:
    """`position` is where it stands if it is given without its keyword."""
    arguments = {"keyword": keyword, "position": position, "template": template}
    return {"action": "wrap_argument", **_at(stack), **arguments}


def unwrap(stack: StackFact) -> Edit:
    """`x.item()`, `x.data` or `float(x)` becomes `x`."""
    return {"action": "unwrap", **_at(stack)}


def out_of_place(stack: StackFact) -> Edit:
    return {"action": "out_of_place", **_at(stack)}


def under_new_name(stack: StackFact) -> Edit:
    """Like `out_of_place`, but the old name keeps the old tensor, whose `.grad` is read later."""
    return {"action": "under_new_name", **_at(stack)}


def set_argument(stack: StackFact, keyword: str, value: str | None, position: int = -1) -> Edit:
    """None removes it. `position` is where it stands if it is given without its keyword."""
    arguments = {"keyword": keyword, "value": value, "position": position}
    return {"action": "set_argument", **_at(stack), **arguments}


def drop_inplace(layer: LayerFact) -> Edit:
    """Given without its keyword, it stands first, or second after a slope or a rate."""
    position = 1 if "=" in layer.text.partition("inplace")[0] else 0
    return set_argument(layer.made, "inplace", None, position)


def rename_callee(stack: StackFact, name: str) -> Edit:
    """The last part of the name that is called: `torch.empty` can become `torch.zeros`."""
    return {"action": "rename_callee", **_at(stack), "name": name}


def bind_in_lambda(stack: StackFact, names: list[str]) -> Edit:
    """Give the function that a call is handed these names as default arguments."""
    return {"action": "bind_in_lambda", **_at(stack), "names": names}


def wrap_name(spot: int, name: str, template: str) -> Edit:
    return {"action": "wrap_name", "line": spot, "name": name, "template": template}


def wrap_stored(spot: int, template: str, item: str = "") -> Edit:
    """What a statement appends, adds or assigns; or an item of that, such as `['loss']`."""
    return {"action": "wrap_stored", "line": spot, "template": template, "item": item}


def wrap_attribute_value(name: str, template: str) -> Edit:
    """The value in the script's only `self.<name> = ...`."""
    return {"action": "wrap_attribute_value", "line": 1, "name": name, "template": template}


def to_gpu(edit: Edit, gpu_tensors: list[str]) -> Edit:
    """Its template becomes a move: to the script's own device, or else to one of these tensors'."""
    return {**edit, "gpu_tensors": gpu_tensors}


def substitute(spot: int, old: str, new: str) -> Edit:
    """Text within one line."""
    return {"action": "substitute", "line": spot, "old": old, "new": new}


def insert(statement: str, side: Side, spot: int) -> Edit:
    return {"action": "insert", "line": spot, "side": side, "statement": statement}


def move(spot: int, side: Side, anchor: int) -> Edit:
    return {"action": "move", "line": spot, "side": side, "anchor": anchor}


def without_grad(spot: int, whole_loop: bool = False) -> Edit:
    return {"action": "without_grad", "line": spot, "whole_loop": whole_loop}


def merge_backwards(first: int, second: int) -> Edit:
    return {"action": "merge_backwards", "line": first, "anchor": second}


def save_on_context(attribute: str, spot: int) -> Edit:
    return {"action": "save_on_context", "line": spot, "name": attribute}


def remove(spot: int) -> Edit:
    return {"action": "remove", "line": spot}


def checkpoint_loop(spot: int) -> Edit:
    """Each pass of the loop around this line is computed again in backward, and saves nothing."""
    return {"action": "checkpoint_loop", "line": spot}


def recast(stack: StackFact, template: str) -> Edit:
    """A call gives way to the template, filled with its operand 0."""
    return {"action": "recast", **_at(stack), "template": template}


def wrap_divisor(spot: int, template: str) -> Edit:
    """Of the line's only division."""
    return {"action": "wrap_divisor", "line": spot, "template": template}


def insert_argument(stack: StackFact, value: str) -> Edit:
    """Before the expression, in the call that it is an argument of."""
    return {"action": "insert_argument", **_at(stack), "value": value}


def append_layer(stack: StackFact, value: str) -> Edit:
    """To the `Sequential` whose last layer the expression is."""
    return {"action": "append_layer", **_at(stack), "value": value}


def inline_attribute(spot: int) -> Edit:
    """What `self.name = ...` computes once is computed wherever the class reads it."""
    return {"action": "inline_attribute", "line": spot}


def with_grad(spot: int) -> Edit:
    """Takes away a `no_grad` block or decorator."""
    return {"action": "with_grad", "line": spot}


def make_leaf(spot: int) -> Edit:
    return {"action": "make_leaf", "line": spot}


def backward_to_grad(stack: StackFact) -> Edit:
    return {"action": "backward_to_grad", **_at(stack)}


def clear_read_grad(stack: StackFact) -> Edit:
    return {"action": "clear_read_grad", **_at(stack)}


def after_gradients(statement: str, spot: int) -> Edit:
    """After the last statement of the line's block that makes or uses gradients."""
    return {"action": "after_gradients", "line": spot, "statement": statement}


def differentiate_by_whole(call: StackFact, part: StackFact) -> Edit:
    """`part` is where the slice was taken that `autograd.grad` is given."""
    return {"action": "differentiate_by_whole", **_at(call), "slice_span": _at(part)["span"]}


def restate(spot: int, idioms: Idioms) -> Edit:
    """Each idiom that the line takes part in gives way to its other form. See `identities.py`."""
    return {"action": "restate", "line": spot, "idioms": idioms}


def stay_in_torch(spot: int) -> Edit:
    """What is computed with NumPy or `math` from this line on is computed with torch."""
    return {"action": "stay_in_torch", "line": spot}


def stack_items(stack: StackFact, function: Literal["stack", "cat"]) -> Edit:
    """Of the list that a new tensor is made from."""
    return {"action": "stack_items", **_at(stack), "function": function}


def make_in_constructor(stack: StackFact, sizes: list[int]) -> Edit:
    """A layer that a method makes. `sizes` stand in for leading arguments that only it knows."""
    return {"action": "make_in_constructor", **_at(stack), "sizes": sizes}


def remove_hook(spot: int) -> Edit:
    """At the end of the block that registers it."""
    return {"action": "remove_hook", "line": spot}


def uncache(spot: int) -> Edit:
    """Takes away the `if ... is None` around the line."""
    return {"action": "uncache", "line": spot}


def use_variable(spot: int, until: int) -> Edit:
    """After `y = x.clone()`, what read `x` reads `y`."""
    return {"action": "use_variable", "line": spot, "anchor": until}


def swap_results(spot: int, first: int, second: int) -> Edit:
    """Two items of a `return` change places."""
    return {"action": "swap_results", "line": spot, "first": first, "second": second}


def swap_operands(stack: StackFact) -> Edit:
    """The first two arguments of a call."""
    return {"action": "swap_operands", **_at(stack)}


def clone_reads(spot: int, name: str) -> Edit:
    return {"action": "clone_reads", "line": spot, "name": name}
