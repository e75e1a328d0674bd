"""Make every `torch.load` refuse pickled code, under whatever name it was imported."""

import libcst as cst
from libcst.metadata import QualifiedNameProvider

TIGHT = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))


class WeightsOnly(cst.CSTTransformer):
    METADATA_DEPENDENCIES = (QualifiedNameProvider,)

    def leave_Call(self, original_node: cst.Call, updated_node: cst.Call) -> cst.Call:
        if not QualifiedNameProvider.has_name(self, original_node.func, "torch.load"):
            return updated_node
        # A call that says it already, or might through `**options`, stays. So a second run changes nothing.
        for argument in updated_node.args:
            if argument.star == "**" or (argument.keyword and argument.keyword.value == "weights_only"):
                return updated_node
        added = cst.Arg(cst.Name("True"), keyword=cst.Name("weights_only"), equal=TIGHT)
        return updated_node.with_changes(args=[*updated_node.args, added])
