"""What authors say in their own words when nothing raised an error.

A complaint is weak evidence. What fits it is worded as a condition, with one check to make.
"""

from gradclinic_worker.catalog import suspects
from gradclinic_worker.catalog.message import Suspect, TorchMessage, Wording

MEMORY = Wording(
    r"(?i)\b(?:OOM|leak\w*)\b|out of (?:\w+ )?memory|(?:(?<!pin_)memory|\bV?RAM\b|nvidia-smi)"
    r"[^.?]{0,80}\b(?:gr[eo]w|increas|climb|creep|ris|fill|goes up|gone|explod|blow|accumul|runs? "
    r"out|keeps|full)|\b(?:gr[eo]w|increas|fill|eat|takes all|uses all|consum)\w*[^.?]{0,40}"
    r"(?:memory|\bV?RAM\b)"
)
NO_LEARNING = Wording(
    r"(?i)(?:n.t|not|never|no longer) (?:be |being |get |getting |seem to |actually )*"
    r"(?:updat|learn|train|chang|decreas|improv)"
    r"|(?:stays?|remains?) (?:the same|constant|unchanged)|\bstuck\b"
    r"|grad\w*\W[^.?]{0,40}\bNone\b|\b(?:None|no) grad"
)
GRADIENTS_OFF = Wording(
    r"(?i)no_grad|inference_mode|set_grad_enabled|(?:gradients?|autograd) (?:\w+ ){0,2}(?:off|"
    r"disabled)|(?:turns? off|disabl\w+) (?:\w+ )?(?:grad|autograd)|requires_grad_?\W+False"
)

DESCRIBED_PROBLEMS = (
    TorchMessage(
        "no-grad-path",
        NO_LEARNING.pattern,
        "If the loss is computed from this line's result, no gradient passes through it.",
        "To check, print the result's `grad_fn`. If that is `None`, compute the value with "
        "torch's operations, from the model's output itself.",
        suspects=("whole-cuts",),
    ),
    TorchMessage(
        "non-leaf-grad",
        NO_LEARNING.pattern,
        "If this tensor is meant to be trained, it cannot be, because it is not a leaf.",
        "To check, print its `is_leaf`. Create it on its device, call `.requires_grad_()` last, "
        "and update it in place under `torch.no_grad()`.",
        suspects=(suspects.NON_LEAF, "reassigned-leaves"),
    ),
    TorchMessage(
        "activation-twice",
        NO_LEARNING.pattern,
        "If this result goes into the loss, the softmax or the sigmoid is applied twice.",
        "`CrossEntropyLoss` and `BCEWithLogitsLoss` apply it themselves, so the model learns very "
        "slowly. To check, print the values that the loss gets. If all are between 0 and 1, pass "
        "the logits instead.",
        suspects=(
            Suspect(
                r"^return .*(?<!log_)softmax\(|Sequential\(.*\bSoftmax\([^()]*\)\)$",
                "the loss does this too",
                "CrossEntropy|(?<!y_)cross_entropy",
            ),
            Suspect(r"^return .*[sS]igmoid\(", "the loss does this too", "(?i)with_?logits"),
        ),
    ),
    TorchMessage(
        "param-not-trained",
        NO_LEARNING.pattern,
        "If this tensor is meant to be trained, the optimizer does not get it.",
        "To check, print the names in the model's `named_parameters()`. If it is missing, wrap "
        "the tensor in `nn.Parameter`.",
        suspects=(Suspect(r"^self\.\w+ = (?!.*Parameter).*torch\.randn?\(", "a plain tensor"),),
    ),
    TorchMessage(
        "param-not-trained",
        r"(?i)grad\w*[^.?]{0,60}\b(?:zeros?|0)\b(?!\.\d*[1-9])|\bzero grad(?:ient)?s\b",
        "If this line gives exactly 0 or 1, no gradient passes through it.",
        "Large inputs push a softmax or a sigmoid to 0 and 1, where its slope is 0. To check, "
        "print its result. Scale the inputs to about 1, and use a loss that takes the logits.",
        suspects=(
            Suspect(r"(?i)(?:(?<!log_)(?<!log)softmax|sigmoid)\(", "may be flat here", "", False),
        ),
    ),
    TorchMessage(
        "nan-backward",
        r"(?i)(?:loss|grad|weight|output)\w*[^.?]{0,60}\bnans?\b|\bnan (?:loss|grad|value)",
        "If the input of this operation reaches 0 or leaves its range, it gives NaN.",
        "To check, print the input's `min()` and `max()` at each step. If so, limit it with "
        "`clamp`, or add a small number such as 1e-8.",
        suspects=(suspects.RISKY_MATH,),
    ),
    TorchMessage(
        "tensor-retained",
        MEMORY.pattern,
        "If the loop's container holds several models, each one stays on the GPU after its "
        "iteration.",
        "Its gradients and its optimizer's state stay there too. To check, print "
        "`torch.cuda.memory_allocated()` after each iteration. Delete the finished model and its "
        "optimizer, or make each pair inside the loop.",
        suspects=("piled-models",),
    ),
)
