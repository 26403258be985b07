"""Python's own messages about arguments and attributes, as PyTorch code meets them."""

from typing import Any

from gradclinic_worker.catalog.message import Suspect, TorchMessage
from gradclinic_worker.catalog.suspects import LOSS_CALL, MODEL_CALL, OPTIMIZER, RECURRENT_CALL

_TENSOR_METHOD = (
    r"(?P<name>size|dim|shape|view|reshape|to|cuda|cpu|detach|float|long|log_softmax|softmax|"
    r"permute|transpose|squeeze|unsqueeze|contiguous|numel|device|dtype|backward|item|numpy)"
)
_USE = r"\.<name>\b"
_STATE_RETURNED = Suspect(
    rf"^[\w.]+ = [\w.]*{RECURRENT_CALL}[^\[]*$|Sequential\(.*\b(?:LSTM|GRU|RNN)\(",
    "a recurrent layer returns two things: the output and the state",
)
_NEVER_CALLED = Suspect(
    r"^(?:x|out\w*|h) = self\.(?:fc|conv|linear|layer|relu|pool|bn|drop)\w*$"
    r"|(?:= |return )(?:torch\.)?nn\.(?:ReLU|Sigmoid|Tanh|(?:Log)?Softmax|Flatten)"
    r"\((?:x|out\w*|self\.)",
    "gives a layer, and not its result",
)
_CLASS_AS_OBJECT = Suspect(
    r"= (?:torch\.)?nn\.[A-Z]\w+$|(?:Sequential\(|, )(?:torch\.)?nn\.[A-Z]\w+[,)]"
    r"|(?:transform=|\[|, )(?:\w+\.)*ToTensor(?!\()\b",
    "names the class: add `()` to make an object of it",
    must_lead_there=False,
)


def _argument(pattern: str, title: str, advice: str, **more: Any) -> TorchMessage:
    more = {"type": "TypeError", "stands_apart": True, **more}
    return TorchMessage("wrong-argument", pattern, title, advice, **more)


def _attribute(pattern: str, title: str, advice: str, **more: Any) -> TorchMessage:
    more = {"type": "AttributeError", "stands_apart": True, **more}
    return TorchMessage("missing-attribute", pattern, title, advice, **more)


MESSAGES = (
    BEHIND_WRAPPER := _attribute(
        r"'(?P<wrapper>\w*DataParallel)' object has no attribute '(?P<name>\w+)'",
        "`{wrapper}` does not have the attributes of the model inside it.",
        "The model is in the wrapper's `module`. Write `model.module.{name}` instead of "
        "`model.{name}`.",
        suspects=(
            Suspect(r"(?<!\.module)(?<!self)\.<name>\b", "needs `.module` before `.{name}`"),
        ),
    ),
    _attribute(
        r"cannot assign (?:module|parameters?|buffer) before Module\.__init__\(\) call"
        r"|object has no attribute '_(?:modules|parameters|buffers|(?:for|back)ward_\w*hooks)'",
        "A module is used before `nn.Module.__init__` has run.",
        "Make `super().__init__()` the first line of your `__init__`.",
        suspects=("misspelled-methods", "missing-super"),
    ),
    _attribute(
        r"is missing the required .forward. function|_forward_unimplemented",
        "A module without a `forward` method was called.",
        "Check that `forward` is spelled right, and is indented like `__init__`. A `ModuleList` "
        "cannot be called: loop over it, or use `nn.Sequential`.",
        type="NotImplementedError",
        suspects=("misspelled-methods", Suspect(r"ModuleList\(", "cannot be called")),
    ),
    _argument(
        rf"'(?:tuple|list)' object has no attribute '{_TENSOR_METHOD}'"
        r"|must be Tensor, not (?:tuple|list)|but got (?:tuple|list)$",
        "A tuple or a list is used where one tensor is needed.",
        "A recurrent layer returns its output and its state: write `output, state = layer(x)`. "
        "A loader gives the inputs and the labels together, so unpack them too. Join a list of "
        "tensors with `torch.stack`, and check that no line ends in a comma.",
        suspects=(
            _STATE_RETURNED,
            Suspect(r"= \([^,]+,\)$", "the comma at the end makes a tuple"),
            Suspect(r"= torch\.(?:max|min|sort|topk)\(.*, .*\)$", "returns values and indices"),
        ),
        raised_by=_USE,
    ),
    _argument(
        rf"'(?:numpy\.\w+|DataFrame|Series|\w*Image\w*)' object has no attribute '{_TENSOR_METHOD}'"
        r"|must be Tensor, not (?:numpy\.ndarray|DataFrame|\w*Image\w*)"
        r"|expected Tensor as element \d+ in argument \d+, but got",
        "An array or an image is used where a tensor is needed.",
        "Convert it first: `torch.from_numpy(array).float()` for an array, `torch.tensor(values)` "
        "for numbers, or `transforms.ToTensor()` for an image.",
        raised_by=rf"{_USE}|torch\.(?:cat|stack)\(",
    ),
    _argument(
        r"'NoneType' object has no attribute '(?P<name>size|dim|shape|view|log_softmax|backward)'"
        r"|must be Tensor, not NoneType",
        "`None` is used where a tensor is needed.",
        "A function without `return` gives `None`. Check that `forward` and your loss return "
        "their result on every path.",
        suspects=("missing-returns",),
        raised_by=_USE,
    ),
    _argument(
        r"(?:too many|not enough) values to unpack|iteration over a 0-d tensor",
        "The code unpacks another number of values than it gets.",
        "Print what the right side gives. A model may return one tensor or several, a dataset may "
        "return more than an input and a label, and `x.shape` has one number for each dimension. "
        "An LSTM's state is a pair, and a GRU's is one tensor.",
        type="ValueError",
        raised_by=r"^\(?\w+, [\w, ]+\)? = (?!.*, .*\)$)|^for .*, .* in ",
        needs=r"(?i)torch|nn\.|loader|\.size\(\)|model",
    ),
    _argument(
        r"An attempt has been made to start a new process before|Can.t pickle local object"
        r"|Can.t pickle <function <lambda>",
        "The loader's worker processes cannot start.",
        "On Windows and macOS, each worker imports your script again. Put the training under "
        '`if __name__ == "__main__":`, and give the dataset no `lambda` or inner function. '
        "Or pass `num_workers=0`.",
        type="RuntimeError",
        suspects=(Suspect(r"num_workers=(?!0)", "starts worker processes", "", False),),
        needs=r"(?i)loader",
    ),
    _argument(
        r"cannot assign '[\w.]+' as (?:parameter|child module) '(?P<name>\w+)'",
        "A plain tensor cannot replace the parameter or layer `{name}`.",
        "To change its values, call `.copy_(values)` on it under `torch.no_grad()`. To replace "
        "it, wrap the tensor in `nn.Parameter`.",
        raised_by=r"\.<name> = (?!(?:torch\.)?(?:nn\.)?Parameter\(.*\)$)",
    ),
    _argument(
        r"optimizer can only optimize Tensors|params argument given to the optimizer should be",
        "The optimizer was not given a list of tensors.",
        "Pass `model.parameters()`, or a list such as `[weight]`. For two models, pass "
        "`[*first.parameters(), *second.parameters()]`.",
        raised_by=OPTIMIZER,
    ),
    _argument(
        r"\S+ is not a Module subclass",
        "Something that is not a layer was put into a container of layers.",
        "Pass layers that you have made, such as `nn.ReLU()` with its brackets, and not "
        "functions. Unpack a list with a star: `nn.Sequential(*layers)`.",
        suspects=(_CLASS_AS_OBJECT,),
        raised_by=r"Sequential\(|ModuleList\(|add_module\(",
    ),
    _argument(
        r"batch must contain tensors, numpy arrays, numbers, dicts or lists; found",
        "The dataset returns something that the loader cannot join into a batch.",
        "Return tensors, arrays or numbers from `__getitem__`, and never `None`. For images, give "
        "the dataset `transform=transforms.ToTensor()`.",
        suspects=(Suspect(r"datasets\.\w+\((?!.*transform)", "has no transform", "PIL", False),),
        raised_by=r"DataLoader\(",
    ),
    _argument(
        r"(?:pic|img|tensor) should be (?:a )?(?:PIL Image|Tensor|torch tensor|Tensor Image)"
        r"|tensor is not a torch image",
        "A transform gets another kind of image than it takes.",
        "The order matters. Put transforms for PIL images first, then one `ToTensor()`, and then "
        "`Normalize`. Convert an array with `ToPILImage()` first.",
        raised_by=r"Compose\(",
    ),
    _argument(
        r"numpy array is negative|strides? of a given numpy array are negative",
        "The array was reversed, and a tensor cannot share its memory.",
        "Call `.copy()` on the array before you convert it.",
        type="ValueError",
        suspects=(Suspect(r"::-1(?!.*copy)|np\.(?:flip\w*|rot90)\(", "reverses the array"),),
        raised_by=r"from_numpy\(|tensor\(",
    ),
    _argument(
        r"can.t convert np\.ndarray of type|too many dimensions 'str'|invalid data type 'str'"
        r"|expected sequence of length \d+ at dim|could not determine the shape of object type",
        "A tensor can only be made from numbers, in rows of equal length.",
        "Turn text labels into numbers, and pad rows to the same length. For a table, pass "
        '`table.to_numpy(dtype="float32")`.',
        raised_by=r"from_numpy\(|[tT]ensor\(",
    ),
    _argument(
        r"expected np\.ndarray \(got (?P<kind>\w+)\)",
        "`torch.from_numpy` takes only a NumPy array, and gets a `{kind}`.",
        "Use `torch.as_tensor`, which also takes lists, numbers and tensors.",
        raised_by=r"from_numpy\(",
    ),
    _argument(
        r"num_samples should be a positive integer",
        "The loader was given a dataset with no examples.",
        "Print `len(dataset)`. Usually the path is wrong, or no file has the expected ending.",
        type="ValueError",
        raised_by=r"DataLoader\(",
    ),
    _argument(
        r"'(?:Tensor|Parameter|Variable)' object is not callable",
        "A tensor is called like a function.",
        "`shape`, `data` and `grad` take no brackets. Check too that a result has not replaced a "
        "function of the same name, as in `loss = loss(output, target)`.",
        suspects=(
            Suspect(r"^(\w+) = \1\(", "replaces the function with its result", "", False),
            Suspect(r"\.(?:data|grad|T|weight)\(\)", "is not a function"),
        ),
    ),
    _argument(
        r"\b(?:\w+\.)?forward\(\) (?:takes (?:from \d+ to )?\d+ positional|missing \d+ required"
        r"|got an unexpected keyword|takes exactly)",
        "A module is called with other arguments than its `forward` takes.",
        "Compare the call with `def forward`. Python counts `self` as one argument. "
        "`nn.Sequential` passes only one value from each layer to the next.",
        suspects=(
            Suspect(r"def forward\((?!self|ctx)", "has no `self`", "", False),
            _CLASS_AS_OBJECT,
        ),
        raised_by=rf"{MODEL_CALL}|{LOSS_CALL}",
    ),
    WRONG_KEYWORD := _argument(
        r"(?P<function>\w+)\(\) got (?:an unexpected keyword|multiple values for) argument "
        r"'(?P<name>\w+)'",
        "`{function}` does not take the argument `{name}` in this way.",
        "Check the spelling of `{name}`, and the documentation of the version that you have "
        "installed. Arguments are sometimes added, renamed or removed.",
        suspects=("misspelled-methods",),
        raised_by=r"[( ]<name>=",
    ),
    _argument(
        r"(?P<function>\w+)\(\) (?:missing \d+ required (?:positional|keyword-only) argument"
        r"|takes (?:from \d+ to )?\d+ positional arguments? but|takes no arguments)",
        "`{function}` is called with too many or too few arguments.",
        "Compare the call with the definition. Python counts `self` as one argument. A class must "
        "be made into an object first, as in `nn.ReLU()(x)` or `model = Net()`.",
        suspects=("misspelled-methods", _CLASS_AS_OBJECT),
        raised_by=r"(?<!def )\b<function>\(",
    ),
    _argument(
        r"(?:empty|new|zeros|ones|randn?|view|reshape)\(\)(?::| received).{0,200}\bfloat\b"
        r"|'float' object cannot be interpreted as an integer",
        "A size is a float, and must be a whole number.",
        "`/` always gives a float. Divide sizes with `//`, or use `int(...)`.",
        suspects=(Suspect(r" / (?!.*\bint\()", "gives a float"),),
    ),
    _argument(
        r"(?P<function>\w+)\(\)(?: received an invalid combination of arguments"
        r"|: argument '\w+' (?:\(position \d+\) )?must be)",
        "`{function}` gets an argument of a kind that it does not take.",
        "The message lists what it got and what it takes. Print the `type` of each argument. "
        "Often one is a list, a tuple or a NumPy array, and must be a tensor. NumPy's functions "
        "need `x.detach().cpu().numpy()`.",
        suspects=(_NEVER_CALLED, _STATE_RETURNED),
        raised_by=r"(?i:\b<function>)\(",
    ),
    _attribute(
        r"module '(?P<module>torch[\w.]*)' has no attribute '(?P<name>\w+)'",
        "`{module}` has nothing that is called `{name}`.",
        "Check the spelling, with its capital letters. If it is right, your version of torch is "
        "older or newer than the code needs. Check too that no file of yours is named `torch.py`.",
        raised_by=_USE,
    ),
    _attribute(
        r"'(?P<kind>Tensor|Parameter|Variable)' object has no attribute '(?P<name>\w+)'",
        "A tensor has no `{name}`.",
        "Check the spelling. NumPy's names differ from torch's: `astype` is `to`, and `copy` is "
        "`clone`. If you expected a model, a list or an array here, a tensor has replaced it.",
        raised_by=_USE,
    ),
    _attribute(
        r"'(?P<kind>[A-Z]\w*(?<!NoneType))' object has no attribute '(?P<name>\w+)'",
        "This `{kind}` has no `{name}`.",
        "Check the spelling, and that `__init__` sets `self.{name}` before it is used. `__init__` "
        "needs two underscores on each side, or Python never runs it.",
        suspects=("misspelled-methods", _NEVER_CALLED),
        needs=r"nn\.|module\.py|torch\.load|\b(?:model|net)\(",
        raised_by=_USE,
    ),
)
