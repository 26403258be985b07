"""Recognises attention that is written out, to put `scaled_dot_product_attention` in its place."""

from dataclasses import dataclass, field

from gradclinic_worker import edits
from gradclinic_worker.source.nodes import NOTHING, Node, first
from gradclinic_worker.source.outline import Outline

_PRODUCTS = ("matmul", "bmm")
_ATOMS = ("name", "attribute", "item", "call", "constant")
_CASTS = ("float", "type_as", "to")
_SWAPS = {("-2", "-1"), ("-1", "-2"), ("2", "3"), ("3", "2"), ("1", "2"), ("2", "1")}


def fused_attention(outline: Outline) -> list[edits.Edit]:
    if not outline.has("*oftmax*"):
        return []
    products = [*outline.find("operation", "@"), *outline.calls(*_PRODUCTS)]
    return [edit for each in products for edit in _Reader(outline).edits_for(each)]


@dataclass
class _Reader:
    """Reads back from `weights @ values`, through variables, to `queries @ keys.T`."""

    outline: Outline
    passed: list[Node] = field(default_factory=list)
    """The assignments on the way, which are no longer needed."""
    dropout: str = ""
    mask: str = ""
    scale: str = ""

    def edits_for(self, product: Node) -> list[edits.Edit]:
        weights, values = _factors(product)
        scores = self._before_softmax(weights)
        queries, swapped = _factors(self._before_mask_and_scale(scores))
        keys = _operand(swapped) if _is_swap(swapped) else NOTHING
        if not (queries and keys and values) or self._is_needed_later(product):
            return []
        given = {"attn_mask": self.mask, "dropout_p": self.dropout, "scale": self.scale or "1.0"}
        arguments = [each.code for each in (queries, keys, values)]
        arguments += [f"{name}={code}" for name, code in given.items() if code]
        call = f"F.scaled_dot_product_attention({', '.join(arguments)})"
        return [edits.Replace(product, call), *(edits.Remove(each.at) for each in self.passed)]

    def _resolved(self, node: Node) -> Node:
        """The expression that a variable was last given in the same block."""
        while node.kind == "name":
            earlier = [each for each in node.siblings if each.number < node.statement.number]
            source = first(each for each in earlier[::-1] if each.whole.assignments(node.name))
            if source.kind != "assignment" or source.word:
                return NOTHING
            self.passed.append(source)
            node = source.value
        return node

    def _before_softmax(self, node: Node) -> Node:
        while (node := self._resolved(node)).kind == "call":
            if node.is_called("softmax"):
                given = [*node.arguments, node.keyword("dim")]
                is_last = any(each.code in ("-1", "2", "3") for each in given if each)
                return _operand(node) if is_last or node.receiver.name == "self" else NOTHING
            if node.is_called("dropout") and node.receiver.name in ("F", "torch"):
                rate = first([*node.arguments[1:], *filter(None, [node.keyword("p")])])
                trains = first([*node.arguments[2:], *filter(None, [node.keyword("training")])])
                self.dropout = rate.code if rate else "0.5"
                self.dropout += f" if {trains.code} else 0.0" if trains else ""
            elif "drop" in node.word and node.receiver.name == "self":
                self.dropout = f"{node.callee}.p if self.training else 0.0"
            elif not node.is_called(*_CASTS):
                break
            node = _operand(node)
        return NOTHING

    def _before_mask_and_scale(self, node: Node) -> Node:
        while node := self._resolved(node):
            left, right = node.part("left"), node.part("right")
            if node.is_called("masked_fill") and node.arguments and not self.mask:
                self.mask, node = f"~{_bracketed(node.arguments[0])}", node.receiver
            elif node.kind == "call" and node.is_called(*_CASTS):
                node = node.receiver
            elif node.kind == "operation" and node.word == "+" and not (self.mask or self.scale):
                self.mask, node = right.code, left
            elif node.kind == "operation" and node.word in ("*", "/") and not self.scale:
                self.scale = right.code if node.word == "*" else f"1 / {_bracketed(right)}"
                node = left
            else:
                break
        return node

    def _is_needed_later(self, product: Node) -> bool:
        """As when the weights are returned too."""
        kept = {product.statement, *self.passed}
        start = min((each.number for each in self.passed), default=0)
        return any(
            use.statement not in kept and use.statement.number > start and not use.is_stored
            for source in self.passed
            if source.target.name != product.statement.target.name
            for use in product.scope.whole.uses(source.target.name)
        )


def _operand(call: Node) -> Node:
    """The tensor of `x.f()`, of `torch.f(x)` and of `self.f(x)`."""
    is_function = call.receiver.name in ("torch", "F", "self", "nn.functional") or not call.receiver
    return first(call.arguments) if is_function else call.receiver


def _factors(node: Node) -> tuple[Node, Node]:
    if node.kind == "operation" and node.word == "@":
        return node.part("left"), node.part("right")
    if node.kind == "call" and node.is_called(*_PRODUCTS) and node.arguments:
        return _operand(node), node.arguments[-1]
    return NOTHING, NOTHING


def _is_swap(node: Node) -> bool:
    return node.is_called("transpose") and tuple(e.code for e in node.arguments[-2:]) in _SWAPS


def _bracketed(node: Node) -> str:
    return node.code if node.kind in _ATOMS else f"({node.code})"
