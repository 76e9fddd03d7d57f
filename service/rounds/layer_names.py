"""What can be read from the names that TensorRT gives its layers."""

import re
from collections import Counter
from collections.abc import Iterable

# A position in the compiled graph or a kernel's hash: both change from build to build.
_BUILD_SUFFIX = re.compile(r"(?:_myl\d+(?:_\d+)*|_0x[0-9a-fA-F]+)+(?=$| \+ )")
_FUSION = re.compile(r"\+|\|\|")
# Brackets and commas separate names only here: `(Unnamed Layer* 3) [Shuffle]` is one name.
_POINTWISE_FUSION = re.compile(r"\+|\|\||\bPWN\(|,|\)(?! \[)")
_BLOCK_INDEX = re.compile(r"(?<=\.)\d+(?=[/.])")


def stem(name: str) -> str:
    """The name without what changes between builds: `_gemm_mha_v2` for `_gemm_mha_v2_myl2_9`."""
    return _BUILD_SUFFIX.sub("", name) or name


def parts(name: str) -> set[str]:
    """The names that were fused into this one: `conv1` and `relu1` for `conv1 + relu1`."""
    whole = stem(name)
    pieces = (_POINTWISE_FUSION if "PWN(" in whole else _FUSION).split(whole)
    return {stem(piece.strip()) for piece in pieces if piece.strip()} or {whole}


def kind(name: str) -> str:
    """What the same layer of every repeated block shares: `/encoder/layer.*/MatMul`."""
    return _BLOCK_INDEX.sub("*", stem(name))


def counted(names: Iterable[str]) -> tuple[str, ...]:
    """One entry a kind, such as `6 x _gemm_mha_v2`, the commonest first."""
    names = sorted(names)
    example = {kind(name): stem(name) for name in names}
    counts = Counter(map(kind, names))
    return tuple(
        f"{count} x {each}" if count > 1 else example[each] for each, count in counts.most_common()
    )
