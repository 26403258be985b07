"""Edits that lower the peak of a training step."""

import textwrap
from typing import Any

import libcst as cst

from gradclinic_worker.edits.rewriting.script import Script, Statement, code_of, plain_code, require
from gradclinic_worker.edits.rewriting.statements import assigned_names, put_in_block


def enclose(script: Script, line: int, anchor: int, manager: str) -> None:
    put_in_block(script, _group(script, line, anchor), manager)


def checkpoint_layers(script: Script, line: int, name: str) -> None:
    layer, taken = "layer", script.names_in(script.scope_of(script.statement_at(line)))
    while layer in taken:
        layer += "_"
    wrap = f"{layer}.forward = partial(checkpoint, {layer}.forward, use_reentrant=False)"
    loop = cst.parse_statement(f"for {layer} in {name}.layers:\n    {wrap}")
    script.after[script.statement_at(line)].append(loop)


def accumulate(
    script: Script, line: int, anchor: int, batched: list[str], parts: int, is_sum: bool
) -> None:
    """What the statements leave behind, such as the loss, is that of the whole batch again."""
    group = _group(script, line, anchor)
    *forward, backward = group
    clearing = [each for each in forward if ".zero_grad(" in plain_code(each)]
    forward = [each for each in forward if each not in clearing]
    assigned = {name for each in forward for name in assigned_names(script, each)}
    losses = assigned & script.names_in(backward)
    read = [name for name in batched if any(name in script.names_in(each) for each in forward)]
    inputs = [name for name in read if name not in assigned]
    require(len(losses) == 1 and inputs and "retain_graph" not in plain_code(backward))
    (loss,) = losses
    later = [
        each.value
        for each in script.variables_in(script.scope_of(backward))
        if script.lines_of(each)[0] > script.lines_of(backward)[-1]
    ]
    outputs = sorted(assigned.intersection(later, batched))
    new_names = {f"{name}_part" for name in inputs} | {f"{e}_parts" for e in [loss, *outputs]}
    require(not new_names & script.names_in(script.module))
    for statement in forward:
        for name in (each for each in script.variables_in(statement) if each.value in inputs):
            script.change(name, lambda old: old.with_changes(value=f"{old.value}_part"))
    chunks = [f"{name}.chunk({parts})" for name in inputs]
    header = f"zip({', '.join(chunks)})" if len(inputs) > 1 else chunks[0]
    weight = [] if is_sum else [f"{loss} = {loss} * len({inputs[0]}_part) / len({inputs[0]})"]
    body = [
        *(_text(script.changed(each)) for each in forward),
        *weight,
        _text(backward),
        *(f"{name}_parts.append({name}.detach())" for name in [loss, *outputs]),
    ]
    lines = [
        *map(_text, clearing),
        *(f"{name}_parts = []" for name in [loss, *outputs]),
        f"for {', '.join(f'{name}_part' for name in inputs)} in {header}:\n"
        + textwrap.indent("\n".join(body), "    "),
        f"{loss} = sum({loss}_parts)",
        *(f"{name} = torch.cat({name}_parts)" for name in outputs),
    ]
    script.after[backward][:0] = map(cst.parse_statement, lines)
    script.removed.update(group)


def _group(script: Script, line: int, anchor: int) -> list[Any]:
    first, last = script.statement_at(line), script.statement_at(anchor)
    siblings = script.siblings(first)
    require(last in siblings)
    return siblings[siblings.index(first) : siblings.index(last) + 1]


def _text(statement: Statement) -> str:
    return code_of(statement).strip("\n")
