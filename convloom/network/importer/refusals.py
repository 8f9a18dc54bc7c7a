"""The errors for models that are readable but cannot be built."""

from collections import defaultdict
from collections.abc import Collection

from convloom.errors import ModelError
from convloom.network.importer.batches import BATCH_REMEDY, batch_size
from convloom.network.importer.lowering import Lowering
from convloom.network.importer.source import Source, label
from convloom.network.importer.views import View
from convloom.network.names import quoted


def no_hardware(source: Source, lowering: Lowering) -> ModelError:
    return ModelError(
        f"{source.file} has no layer for the hardware",
        cause="\n".join(f"{label(node)}: {reason}" for node, reason, _ in lowering.declined)
        or "it only rearranges its input",
        remedy="give a model with a convolution or a matrix product, and `outputs` that follow one",
    )


def refuse_nodes(source: Source, lowering: Lowering, inputs: Collection[str]) -> None:
    """Name every refused node at once, those with the same fault on one line."""
    if not (refusals := lowering.refusals):
        return
    groups = defaultdict(list)
    for node, reason, _ in refusals:
        groups[node.op_type, reason].append(node.name)
    if all(refusal.invalid for refusal in refusals):
        remedy = "mend the model and export it again, in evaluation mode"
    else:
        remedy = (
            "use the operators in docs/operators.md: others run on the host, "
            "and only after the last convolution or matrix product"
        )
    if (batch := batch_size(source)) > 1:
        remedy += f"\nif its fixed batch of {batch} is the cause, {BATCH_REMEDY}"
    before = [
        name
        for name in dict.fromkeys(refusals[0].node.input)
        if (isinstance(view := lowering.values.get(name), View) and view.tensor not in inputs)
        or (name and view is None)  # made on the host
    ]
    if before:
        remedy += (
            f"\nor set `outputs` to [{quoted(before)}] to build the layers before {label(refusals[0].node)}"
        )
    raise ModelError(
        f"{source.file}: {len(refusals)} node{'s' * (len(refusals) > 1)} cannot be built",
        cause="\n".join(f"{kind} {quoted(names)}: {reason}" for (kind, reason), names in groups.items()),
        remedy=remedy,
    )
