"""Decoders against the gguf package, 16-bit rounding against torch, and the encoders on awkward weights."""

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from harness import probe

FORMATS = [line.split() for line in probe("formats").stdout.splitlines()]
# The most that a weight may move, as a share of the largest in its block: one step, as the search may clip.
STEPS = {Type.Q8_0: 1 / 127, Type.Q4_0: 1 / 7, Type.Q5_0: 1 / 15, Type.Q4_K: 2 / 15, Type.Q6_K: 1 / 31}
STEPS |= {Type.Q5_1: 2 / 31, Type.Q5_K: 2 / 31, Type.MXFP4: 1 / 4}


def through(direction, kind, data):
    done = probe("formats", direction, int(kind), stdin=data.tobytes())
    return np.frombuffer(done.stdout.encode(errors="surrogateescape"), np.uint8)


def same_floats(ours, theirs):
    return np.array_equal(ours, theirs, equal_nan=True)


@pytest.mark.parametrize("name, number, block, size", [f for f in FORMATS if f[0] != "IQ2_KL"])
def test_random_blocks_decode_as_in_gguf(name, number, block, size):
    kind = Type[name]
    assert (int(number), int(block), int(size)) == (kind.value, *gguf.GGML_QUANT_SIZES[kind])
    data = np.random.default_rng(1).integers(0, 256, 2048 * int(size), np.uint8)
    with np.errstate(invalid="ignore", over="ignore"):
        assert same_floats(through("decode", kind, data).view(np.float32), gguf.dequantize(data, kind))


# From ik_llama.cpp (MIT licence, see core/formats/codebooks/LICENSE).
IQ2_KL_PAIRS = """
    -63 -23  -63 13  -40 -63  -40 -10  -40 13  -40 47  -23 -40  -23 -23  -23 1  -23 13  -23 28  -10 -63
    -10 1  -10 13  -10 47  1 -23  1 -10  1 1  1 13  1 28  13 -40  13 -23  13 -10  13 1  13 13  28 -63
    28 -23  28 1  28 28  28 47  47 -23  47 13"""


@pytest.mark.parametrize("scale", [0.01234, -3.5])
def test_iq2_kl_decodes_as_described(scale):
    assert ["IQ2_KL", "157", "256", "86"] in FORMATS
    layout = np.dtype([("scales_h", "<u2"), ("scales_l", "u1", 4), ("qs", "u1", (4, 16)), ("qh", "u1", 16)])
    data = np.random.default_rng(3).integers(0, 256, 64 * 86, np.uint8)
    blocks, header = data.view(layout), np.float16([scale])
    pairs = np.array(IQ2_KL_PAIRS.split(), np.float32).reshape(32, 2)
    expected = np.empty((len(blocks), 8, 16, 2), np.float32)
    for s in range(8):
        low = blocks["scales_l"][:, s % 4] >> 4 * (s // 4) & 15
        subscale = (low + 16 * (blocks["scales_h"] >> 2 * s & 3)).astype(np.float32) - 32
        index = (blocks["qs"][:, s // 2] >> 4 * (s % 2) & 15) + 16 * (blocks["qh"] >> s & 1)
        expected[:, s] = (header.astype(np.float32) * subscale)[:, None, None] * pairs[index]
    row = np.concatenate([header.view(np.uint8), data])
    assert same_floats(through("decode", 157, row).view(np.float32), expected.ravel())


@pytest.mark.parametrize("kind", [Type.F16, Type.BF16])
def test_every_half_decodes(kind):
    data = np.arange(1 << 16, dtype=np.uint16).view(np.uint8)
    assert same_floats(through("decode", kind, data).view(np.float32), gguf.dequantize(data, kind))


@pytest.mark.parametrize("kind, dtype", [(Type.F16, "float16"), (Type.BF16, "bfloat16")])
def test_halves_round_as_in_torch(kind, dtype):
    import torch

    # Every tie of either format, and the floats on both sides of it.
    ties = np.arange(1 << 20, dtype=np.uint32) << 12
    floats = np.concatenate([ties - 1, ties, ties + 1]).view(np.float32)
    expected = torch.from_numpy(floats).to(getattr(torch, dtype))
    ours = through("encode", kind, floats).view(np.int16)
    numbers = ~np.isnan(floats)
    assert np.array_equal(ours[numbers], expected.view(torch.int16).numpy()[numbers])
    assert np.isnan(gguf.dequantize(ours[~numbers].view(np.uint8), kind)).all()


def awkward_blocks():
    normal = np.random.default_rng(2).standard_normal((64, 256))
    lone = np.eye(256)[::4]
    return {
        "zero": 0 * normal,
        "constant": np.sign(normal[:, :1]) + 0 * normal,
        "positive": abs(normal) + 3,
        "negative": -abs(normal) - 3,
        "lone": lone * normal[:, :1],
        "outlier": normal + 1000 * lone,
        "largest": 65504 * np.clip(normal, -1, 1),
        "small": 1e-4 * normal,
        "denormal": 1e-42 * normal,
    }


@pytest.mark.parametrize("kind", STEPS)
@pytest.mark.parametrize("name", awkward_blocks())
def test_awkward_blocks_survive_encoding(kind, name):
    weights = awkward_blocks()[name].astype(np.float32)
    back = gguf.dequantize(through("encode", kind, weights), kind).reshape(weights.shape)
    # No scale is finer than the smallest F16.
    assert (abs(back - weights) <= STEPS[kind] * abs(weights).max(axis=1, keepdims=True) + 2**-24).all()
