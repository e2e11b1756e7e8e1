"""The Vulkan backend's kernels on lavapipe, against the reference ops. It takes most of a second to compile a
pipeline, so every format meets one variant, and every variant and geometry a format of each kind."""

import pytest
from lavapipe import check

# Groups of 32 and 16, with offsets and without; a codebook and odd addresses.
KINDS = ["Q4_K", "Q2_K", "Q6_K", "MXFP4"]
SMALL_OPS = "norm rope kv_store route combine slice causal_conv delta".split()


@pytest.mark.parametrize("op", ["embed", "linear"])
def test_every_format(op):
    results = check("matrix", "--op", op, "--quick")
    assert len({result["format"] for result in results} - {"mixed"}) == 25


@pytest.mark.parametrize("op", SMALL_OPS)
def test_small_ops(op):
    check("plain", "--op", op)


@pytest.mark.parametrize("op", ["linear", "experts"])
@pytest.mark.parametrize(
    "kernels, kind",
    [*(("matrix", kind) for kind in [*KINDS, "F16"]), ("dot", "Q4_K"), ("dot", "Q6_K"), ("plain", "Q2_K")],
)
def test_products(kernels, kind, op):
    check(kernels, "--op", op, "--type", kind)


def test_experts_of_mixed_formats():
    check("matrix", "--op", "experts", "--type", "mixed", "--quick")


@pytest.mark.parametrize("kernels", ["matrix", "plain"])
def test_attention(kernels):
    check(kernels, "--op", "attention")


@pytest.mark.parametrize("kernels, layer", [("dot", {}), ("matrix", dict(matrices="8 16 32"))])
def test_the_tiles_of_a_separate_gpu(kernels, layer):
    check(kernels, "--op", "experts", "--type", "Q2_K", discrete=1, **layer)


def test_attention_in_the_matrices_of_a_separate_gpu():
    check("matrix", "--op", "attention", "--quick", discrete=1, matrices="8 16 32")


@pytest.mark.parametrize("op", ["norm", "rope", "route"])
def test_subgroups_of_16(op):
    """At this width lavapipe crashes in compiling the products, and at larger ones it is wrong."""
    check("plain", "--op", op, "--quick", subgroup=16)
