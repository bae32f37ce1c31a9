"""The functions on OpenCL. Each has the definition of its NE class."""

from armcl._acl.operators.assembling import NEConcatenateLayer, NEFill, NEPadLayer, NEStackLayer
from armcl._acl.operators.conversions import NECast, NEDequantizationLayer, NEQuantizationLayer
from armcl._acl.operators.function import CLFunction
from armcl._acl.operators.reordering import (
    NEChannelShuffleLayer,
    NECopy,
    NEDepthToSpaceLayer,
    NEReshapeLayer,
    NEReverse,
    NESpaceToDepthLayer,
    NETile,
    NETranspose,
)
from armcl._acl.operators.slicing import NESlice, NESplit, NEStridedSlice, NEUnstack


class CLCopy(CLFunction, NECopy):
    """`NECopy` on CLTensors."""


class CLTranspose(CLFunction, NETranspose):
    """`NETranspose` on CLTensors."""


class CLReshapeLayer(CLFunction, NEReshapeLayer):
    """`NEReshapeLayer` on CLTensors."""


class CLReverse(CLFunction, NEReverse):
    """`NEReverse` on CLTensors."""


class CLTile(CLFunction, NETile):
    """`NETile` on CLTensors."""


class CLSpaceToDepthLayer(CLFunction, NESpaceToDepthLayer):
    """`NESpaceToDepthLayer` on CLTensors."""


class CLDepthToSpaceLayer(CLFunction, NEDepthToSpaceLayer):
    """`NEDepthToSpaceLayer` on CLTensors."""


class CLChannelShuffleLayer(CLFunction, NEChannelShuffleLayer):
    """`NEChannelShuffleLayer` on CLTensors."""


class CLSlice(CLFunction, NESlice):
    """`NESlice` on CLTensors."""


class CLStridedSlice(CLFunction, NEStridedSlice):
    """`NEStridedSlice` on CLTensors."""


class CLSplit(CLFunction, NESplit):
    """`NESplit` on CLTensors."""


class CLUnstack(CLFunction, NEUnstack):
    """`NEUnstack` on CLTensors."""


class CLConcatenateLayer(CLFunction, NEConcatenateLayer):
    """`NEConcatenateLayer` on CLTensors."""


class CLStackLayer(CLFunction, NEStackLayer):
    """`NEStackLayer` on CLTensors."""


class CLPadLayer(CLFunction, NEPadLayer):
    """`NEPadLayer` on CLTensors."""


class CLFill(CLFunction, NEFill):
    """`NEFill` on CLTensors."""


class CLCast(CLFunction, NECast):
    """`NECast` on CLTensors."""


class CLQuantizationLayer(CLFunction, NEQuantizationLayer):
    """`NEQuantizationLayer` on CLTensors."""


class CLDequantizationLayer(CLFunction, NEDequantizationLayer):
    """`NEDequantizationLayer` on CLTensors."""
