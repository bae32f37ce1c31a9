"""Functions of dimension vectors: permutations and linear indices."""

from armcl._acl.core.arguments import expect, integer
from armcl._acl.core.dimensions import Coordinates, D, Dimensions, PermutationVector, TensorShape


def permute_dimensions(dimensions: D, perm: PermutationVector) -> D:
    """ACL's `permute`: slot `i` takes the value of slot `perm[i]`, in place. Returns `dimensions`.

    A shape's rank never falls, and rises only to cover extents other than 1.

    >>> permute_dimensions(TensorShape(64, 48, 3, 2), PermutationVector(2, 0, 1))
    TensorShape(3, 64, 48, 2)
    """
    before = expect(dimensions, Dimensions, "dimensions").__copy__()
    sources = [integer(d, f"an entry of {perm!r}", 0) for d in expect(perm, PermutationVector, "perm")]
    if isinstance(dimensions, TensorShape) and not len(before):
        return dimensions
    for d, source in enumerate(sources):
        dimensions[d] = before[source] if source < len(before) else before._UNUSED
    if isinstance(dimensions, TensorShape):
        dimensions._rank = max(len(before), dimensions._needed())
        dimensions._written = max(dimensions._written, len(perm))
    else:
        dimensions._rank = max(len(before), len(perm))
    return dimensions


def permute_strides(dimensions: D, perm: PermutationVector) -> D:
    """The inverse of `permute_dimensions`: slot `perm[i]` takes the value of slot `i`, in place."""
    entries = expect(perm, PermutationVector, "perm")._complete()
    return permute_dimensions(dimensions, PermutationVector(*map(entries.index, range(len(perm)))))


def coords2index(shape: TensorShape, coord: Coordinates) -> int:
    """The place of an element in a dense tensor of this shape."""
    expect(shape, TensorShape, "shape")
    index = 0
    for d, position in enumerate(expect(coord, Coordinates, "coord")._slots):
        if not 0 <= position < shape[d]:
            raise IndexError(f"{coord!r} is outside {shape!r} in dimension {d}")
        index += position * shape.total_size_lower(d)
    return index


def index2coords(shape: TensorShape, index: int) -> Coordinates:
    """The coordinates of element number `index` of a dense tensor of this shape."""
    size, rest = expect(shape, TensorShape, "shape").total_size(), integer(index, "index")
    if not 0 <= rest < size:
        raise IndexError(f"index {rest} is out of range: {shape!r} has {size} elements")
    return Coordinates(*[rest // shape.total_size_lower(d) % extent for d, extent in enumerate(shape)])
