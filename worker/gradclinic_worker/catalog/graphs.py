"""Messages about the autograd graph, and about the weights that it leads to."""

from gradclinic_worker.catalog import suspects
from gradclinic_worker.catalog.message import Suspect, TorchMessage

_OVERWRITTEN = r"needed for gradient computation has been modified by an in-?place operation"
_SAVED = rf"{_OVERWRITTEN}: \[[\w. ]+ (?P<shape>\[[^\]]{{0,80}}\])\]"
_VERSIONS = r"is at version (?P<now>\d+); expected version (?P<then>\d+)"
_WRITES = "`+=`, `*=`, `x[i] = ...`, a method that ends in `_`, or a layer with `inplace=True`"
_STEP_IS_CHECKED = (
    "Before torch 1.5 an optimizer's step was not checked, so such code ran, with wrong gradients."
)

MESSAGES = (
    BACKWARD_TWICE := TorchMessage(
        "backward-twice",
        r"(?:Trying to )?backward through the graph (?:a )?second time"
        r"|(?:buffers|saved intermediate results) have already been freed",
        "Backward went through a part of the graph that an earlier backward had freed.",
        "A tensor from before a `backward()` is used again: a hidden state, a running loss, "
        "or a result computed once above the loop. Detach it, or compute it again for each "
        "backward. `retain_graph=True` is right only for two losses of one forward pass; "
        "elsewhere it turns this error into a leak.",
        suspects=("reused-results",),
        raised_by=suspects.BACKWARD,
    ),
    TorchMessage(
        "inplace-modified",
        rf"{_SAVED}(?:, which is output 0 of (?P<node>AsStrided|T)Backward0?,)? {_VERSIONS}",
        "A tensor of shape {shape}, most likely a weight, changed between forward and backward.",
        "It went from version {then} to {now}. Usually `optimizer.step()` ran between a forward "
        "pass and its backward, often with `retain_graph=True`. Run every backward before the "
        "first step, or repeat the forward pass after it.",
        _STEP_IS_CHECKED,
        suspects=("early-steps", "overwrites"),
        raised_by=suspects.BACKWARD,
    ),
    TorchMessage(
        "inplace-modified",
        rf"{_SAVED}, which is output \d+ of (?:[\w:]+::)?(?P<node>\w+?)(?:Backward\d*)?, "
        rf"{_VERSIONS}",
        "The output of `{node}`, of shape {shape}, was overwritten before backward could use it.",
        f"It went from version {{then}} to {{now}}. Look just after the `{{node}}` that gives "
        f"this shape for {_WRITES}, and write the result to a new tensor: `out = out + x`.",
        suspects=("overwrites",),
        raised_by=suspects.BACKWARD,
    ),
    OVERWRITTEN := TorchMessage(
        "inplace-modified",
        r"(?:one of the variables )?needed for gradient computation has been modified"
        r"(?: by an in-?place operation)?|modified by an in-?place operation",
        "A tensor that backward needs was overwritten after the forward pass saved it.",
        f"Look for {_WRITES}, and for an `optimizer.step()` between a forward pass and its "
        "backward.",
        suspects=("early-steps", "overwrites"),
        raised_by=suspects.BACKWARD,
    ),
    WRITTEN_VIEW := TorchMessage(
        "inplace-modified",
        r"Output \d+ of \w+ is a view and (?:is being|its base or another view of its base has "
        r"been) modified inplace",
        "The script writes in place to a view, and autograd does not allow that for this kind of "
        "view.",
        "The pieces from `split`, `chunk`, `unbind` or a loop over a tensor are such views, and so "
        "is what a custom `Function` or a backward hook returns. Call `.clone()` on the view "
        "before the write, or remove the `+=` or `inplace=True`.",
        stands_apart=True,
        suspects=("overwrites",),
    ),
    TorchMessage(
        "inplace-modified",
        r"more than one element of the written-to tensor refers to a single memory location",
        "A tensor that was made by `expand` is written to in place.",
        "`expand` repeats values without copying them, so its rows share the same memory. Call "
        "`.clone()` after `expand`, use `repeat`, or write `x = x + y` instead of `x += y`.",
        stands_apart=True,
        suspects=(Suspect(r"\.expand(?:_as)?\((?!.*clone)", "its rows share memory", "", False),),
    ),
    WRITTEN_LEAF := TorchMessage(
        "inplace-leaf",
        r"leaf Variable that requires grad (?:is being|has been) used in an in-place operation"
        r"|leaf variable has been moved into the graph interior",
        "A tensor that is being trained was written to while autograd was recording.",
        "If the write is an update or an initialisation, put it under `with torch.no_grad():`. "
        "If it is part of the computation, write to a `.clone()`, or create the buffer without "
        "`requires_grad=True`.",
        suspects=("leaf-writes",),
    ),
    NO_HISTORY := TorchMessage(
        "no-grad-path",
        r"element \d+ of (?:tensors|variables) does not require grad"
        r"|there are no graph nodes that require computing gradients",
        "The loss is not connected to anything that requires a gradient.",
        "The graph is cut between the weights and the loss: by `argmax`, a comparison, `.item()`, "
        "`.detach()`, `.data`, NumPy or a new `torch.tensor(...)`; or all weights are frozen, or "
        "the forward pass ran under `no_grad`. Print `.grad_fn` along the way to find the first "
        "`None`. Setting `requires_grad` on the loss hides the error and trains nothing.",
        suspects=(
            Suspect(
                r"^\w*loss\w*(?:\.requires_grad = True| = Variable\(.*=True)",
                "hides the error, and trains nothing",
            ),
            "cuts",
            Suspect(r"loss\w* = .*[tT]ensor\(\[?[a-z]", "a new tensor has no history"),
            Suspect(
                r"requires_grad(?: = |_\()False|set_grad_enabled\(False\)$",
                "turns gradients off",
                must_lead_there=False,
            ),
        ),
        raised_by=suspects.BACKWARD,
    ),
    TorchMessage(
        "no-grad-path",
        r"'(?:float|int|numpy\.\w+)' object has no attribute 'backward'",
        "The loss is a plain number, which has no graph.",
        "`.item()`, `float(...)` and NumPy keep only the value. Compute the loss with torch's "
        "operations, and call `.item()` only to print it. A sum that starts at 0 also stays a "
        "number if its loop never runs.",
        type="AttributeError",
        stands_apart=True,
        suspects=("cuts",),
        raised_by=suspects.BACKWARD,
    ),
    TorchMessage(
        "no-grad-path",
        r"'NoneType' object has no attribute '(?:zero_|data|norm|abs|clamp_?|fill_|add_|mul_"
        r"|sign|detach|clone|sum|mean|cpu|numpy)'"
        r"|unsupported operand type\(s\) for [*/+-]=?: (?:'(?:float|Tensor)' and 'NoneType'"
        r"|'NoneType' and '(?:float|Tensor)')",
        "A tensor is `None` here, most likely a `.grad`.",
        "`.grad` is `None` until a backward reaches that tensor, and again after `zero_grad()`. "
        "It stays `None` if the loss does not depend on the tensor, if a step such as `argmax` "
        "or `.detach()` lies between them, or if the tensor is the result of an operation, as "
        "after `w = w - lr * w.grad` or `.to(device)`.",
        "Since torch 2.0, `zero_grad()` sets `.grad` to `None` and not to zeros.",
        type="AttributeError",
        stands_apart=True,
        suspects=("grad-before-backward", "reassigned-leaves", suspects.NON_LEAF, "cuts"),
        raised_by=r"\.grad\b",
        needs=r"\.grad\b",
    ),
    TorchMessage(
        "no-grad-path",
        r"cudnn RNN backward can only be called in training mode",
        "Backward went through a recurrent layer that ran in `eval()` mode on the GPU.",
        "Call `model.train()` before the forward pass, and again after each evaluation.",
        stands_apart=True,
        suspects=(Suspect(r"\.eval\(\)", "leaves the model in `eval()` mode", "", False),),
        raised_by=suspects.BACKWARD,
    ),
    INPUT_WITHOUT_GRAD := TorchMessage(
        "no-grad-path",
        r"One of the differentiated (?:Tensors|Variables) does not require grad",
        "`autograd.grad` was asked about an input that does not require a gradient.",
        "Call `requires_grad_()` on that input before the forward pass that uses it.",
        raised_by=r"\bgrad\(",
    ),
    GIVEN_TO_NUMPY := TorchMessage(
        "no-grad-path",
        r"Can.t call `?numpy\(\)`? on (?:Tensor|Variable) that requires grad",
        "NumPy was given a tensor that is part of an autograd graph.",
        "To print, plot or score it, pass `x.detach().cpu().numpy()`; `np.sum` or `plt.plot` on a "
        "list of losses converts each of them too. If the result goes into the loss, use torch's "
        "operations instead: detaching it there would stop the training.",
        stands_apart=True,
        suspects=(
            Suspect(
                r"(?<!detach\(\))(?<!detach\(\)\.cpu\(\))\.numpy\(\)", "needs `.detach()` first"
            ),
        ),
        raised_by=suspects.TO_NUMPY,
    ),
    INFERENCE_TENSOR := TorchMessage(
        "no-grad-path",
        r"Inference tensors cannot be saved for backward",
        "A tensor that was made under `inference_mode` is used in training.",
        "Make it under `torch.no_grad()` instead, or `.clone()` it outside that block.",
        stands_apart=True,
        suspects=(
            Suspect(r"inference_mode", "makes tensors that cannot be trained on", "", False),
        ),
    ),
    OPTIMIZED_NON_LEAF := TorchMessage(
        "non-leaf-grad",
        r"can.t optimize a non-leaf (?:Tensor|Variable)",
        "The optimizer was given the result of an operation, and not a leaf tensor.",
        "`.cuda()`, `.to(device)`, `.view()` and arithmetic after `requires_grad=True` each make a "
        "new tensor. Do those first, and call `.requires_grad_()` or `nn.Parameter` last.",
        type="ValueError",
        suspects=(suspects.NON_LEAF, "reassigned-leaves"),
        raised_by=suspects.OPTIMIZER,
    ),
    TorchMessage(
        "non-leaf-grad",
        r"you can only change requires_grad flags of leaf variables"
        r"|created explicitly by the user \(graph leaves\) support the deepcopy",
        "The result of an operation is treated like a leaf tensor.",
        "Take its `.detach()` first. If a model is being copied, one of its attributes holds such "
        "a result, as it does after `weight_norm` or pruning.",
        stands_apart=True,
        raised_by=r"\.requires_grad = |deepcopy\(",
    ),
    TorchMessage(
        "no-grad-path",
        r"derivative for .{1,40} is not implemented|functions with out=\S* arguments don.t support",
        "An operation on the way to the loss has no derivative.",
        "Remove any `out=`. Otherwise compute the value with other operations, or detach its input "
        "if no gradient has to pass there.",
        stands_apart=True,
    ),
    NO_PARAMETERS := TorchMessage(
        "param-not-trained",
        r"optimizer got an empty parameter list",
        "The optimizer was given no weights.",
        "A module does not see layers in a plain list or dictionary, or plain tensors: use "
        "`nn.ModuleList` and `nn.Parameter`. Check too that `__init__` is spelled right, and that "
        "`parameters()` was not used up by an earlier loop.",
        type="ValueError",
        suspects=(
            "misspelled-methods",
            "plain-weights",
            Suspect(
                r"filter\(.*requires_grad", "is empty if all weights are frozen, and after one use"
            ),
        ),
        raised_by=suspects.OPTIMIZER,
    ),
    TorchMessage(
        "param-not-trained",
        r"No inf checks were recorded",
        "The gradient scaler stepped an optimizer whose weights have no gradients.",
        "Check that the optimizer holds the weights of the model that is used, that they are not "
        "all frozen, and that `scaler.scale(loss).backward()` runs before `scaler.step`.",
        type="AssertionError",
        stands_apart=True,
        suspects=("cuts",),
        raised_by=r"scaler\.step\(",
    ),
    UNUSED_INPUT := TorchMessage(
        "unused-input",
        r"differentiated (?:Tensors?|Variables).{0,20} appears to not have been used in the graph"
        r"|differentiated input is unreachable",
        "`autograd.grad` was asked about a tensor that the output was not computed from.",
        "Slicing, reshaping or moving the input makes a new tensor. Pass the same tensor that "
        "went into the forward pass. `allow_unused=True` only replaces the error with `None`.",
        suspects=(
            Suspect(r"\bgrad\([^,]+, (?:inputs=)?\w+(?:\[|\.\w+\()", "asks about a new tensor"),
            "reassigned-leaves",
            "cuts",
        ),
        raised_by=r"\bgrad\(",
    ),
    NOT_SCALAR := TorchMessage(
        "non-scalar-backward",
        r"grad can be implicitly created only for scalar outputs"
        r"|backward should be called only on a scalar",
        "Backward was started from a tensor with more than one element.",
        "Reduce it first with `.mean()` or `.sum()`, or pass a gradient of the same shape. "
        "`reduction='none'` and `DataParallel` both leave a loss with several elements.",
        suspects=(
            Suspect(r"reduction='none'|reduce=False", "leaves one loss for each element"),
            Suspect(
                r"^(?!.*(?:mean|sum)\(\)|.*mean\(.*sum\().*\b(?:sum|mean)\(.*dim=-?\d",
                "leaves one value for each example",
            ),
            Suspect(r"DataParallel\(", "returns one loss for each GPU"),
        ),
        raised_by=suspects.BACKWARD,
    ),
    TorchMessage(
        "non-scalar-backward",
        r"Mismatch in shape: grad_output\[\d+\] has a shape of",
        "The gradient that was passed to backward does not have the shape of the output.",
        "Pass `torch.ones_like(output)`, or reduce the output to a single number and pass none.",
        stands_apart=True,
        raised_by=suspects.BACKWARD,
    ),
    TorchMessage(
        "checkpoint-mismatch",
        r"Recomputed values for the following tensors have different metadata"
        r"|different number of tensors was saved during the original forward",
        "A checkpointed function computed something else when backward ran it again.",
        "It depends on state that changed in between: a loop variable, a cache or a counter. "
        "Pass that state in as an argument.",
        raised_by=r"checkpoint\(",
    ),
    TorchMessage(
        "custom-function-gradient",
        r"unction (?P<node>\w+)Backward returned an (?:incorrect number of gradients"
        r"|invalid gradient)",
        "`{node}.backward` does not return the gradients that the inputs of its `forward` need.",
        "Return one gradient for each argument of `forward`, in its shape, and `None` for those "
        "that need none.",
        raised_by=r"def backward\(",
    ),
    TorchMessage(
        "custom-function-gradient",
        r"Legacy autograd function with non-static forward method",
        "A custom `Function` is written, or called, in the style of torch 0.x.",
        "Make `forward` and `backward` static methods that take `ctx`, and call "
        "`MyFunction.apply(x)` instead of making an instance.",
        "Older versions of torch accepted this style.",
        suspects=(Suspect(r"class \w+\([\w.]*Function\)", "is in the old style", "", False),),
    ),
)
