"""Messages about NaN and memory, and torch's warnings. Their cause lies further back."""

from gradclinic_worker.catalog import suspects
from gradclinic_worker.catalog.message import Suspect, TorchMessage

MESSAGES = (
    TorchMessage(
        "nan-forward",
        r"all elements of input should be between 0 and 1|input_val >= zero|x >= 0\. && x <= 1\.",
        "Binary cross-entropy gets predictions outside [0, 1], or NaN.",
        "If the model has no final sigmoid, use `BCEWithLogitsLoss`. If it has one, its output has "
        "become NaN: check the data, and lower the learning rate.",
        stands_apart=True,
        suspects=(
            Suspect(r"BCELoss\(|binary_cross_entropy\(", "needs values from 0 to 1", "", False),
        ),
        raised_by=suspects.LOSS_CALL,
    ),
    TorchMessage(
        "nan-forward",
        r"probability tensor contains either|invalid multinomial distribution"
        r"|Expected parameter \w+ .{0,400}?to satisfy the constraint"
        r"|parameter \w+ has invalid values",
        "A distribution gets parameters that are NaN or out of its range.",
        "If they are NaN, the weights have usually become NaN in an earlier step. Look for a "
        "logarithm, a root or a division near 0 in the loss. Otherwise pass `logits=`, or a scale "
        "through `softplus`.",
        stands_apart=True,
        raised_by=r"multinomial\(|\b(?:Categorical|\w*Normal|Bernoulli|Beta)\(",
    ),
    NAN_IN_BACKWARD := TorchMessage(
        "nan-backward",
        r"Function .?(?P<node>\w+?)Backward\d*.? returned nan values in its",
        "The gradient of `{node}` is NaN.",
        "Its input is at a point with no finite derivative, such as a root, a logarithm or a "
        "division at 0, or was not finite already. Clamp the input, or add a small constant.",
        suspects=(Suspect(r"(?i:\b<node>)\(", "its gradient is NaN"), suspects.RISKY_MATH),
        raised_by=suspects.BACKWARD,
    ),
    OUT_OF_MEMORY := TorchMessage(
        "out-of-memory",
        r"(?i:CUDA (?:error: )?out of memory)|(?:runtime error \(2\)|error=2) ?: out of memory"
        r"|CU(?:BLAS|DNN)_STATUS_ALLOC_FAILED"
        r"|DefaultCPUAllocator: (?:can.t allocate|not enough) memory|MPS backend out of memory",
        "The device ran out of memory.",
        "If it happens in the first step, the batch or one intermediate result is too large. If "
        "it happens later, something keeps each step's graph: a loss that is summed or stored "
        "without `.item()`, or evaluation without `torch.no_grad()`.",
    ),
    BROADCAST_TARGET := TorchMessage(
        "silent-broadcast",
        r"target size \(torch\.Size\((?P<target>\[[\d, ]*\])\)\) that is different to the input "
        r"size \(torch\.Size\((?P<input>\[[\d, ]*\])\)\)\. This will",
        "The loss broadcasts predictions of shape {input} against targets of shape {target}.",
        "Each prediction is then compared with targets that are not its own, and the model learns "
        "their mean. Make the two shapes equal, as with `output.squeeze(-1)` for a single column.",
        type="UserWarning",
        raised_by=suspects.LOSS_CALL,
    ),
    GRAD_OF_NON_LEAF := TorchMessage(
        "non-leaf-grad",
        r"grad attribute of a Tensor that is not a leaf Tensor is being accessed",
        "`.grad` is read from the result of an operation, where backward does not keep it.",
        "`.cuda()`, `.to(device)` and `x = x - ...` each make such a result. Create the tensor on "
        "its device and update it in place under `no_grad`, or call `retain_grad()` on it.",
        type="UserWarning",
        stands_apart=True,
        suspects=(suspects.NON_LEAF, "reassigned-leaves"),
        raised_by=r"\.grad\b",
    ),
)
