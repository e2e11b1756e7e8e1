"""The reference ops against PyTorch, on check-backend's cases, with weights decoded by the gguf package."""

import io
import json

import gguf
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import probe

KINDS = ["embed", "norm", "linear", "rope", "kv_store", "attention", "route", "experts"]
TYPES = gguf.GGMLQuantizationType
PAGE = 64
torch.set_num_threads(1)


def read_tensor(stream, type_id, size, offset, shape, strides):
    block, block_bytes = gguf.GGML_QUANT_SIZES[TYPES(type_id)]
    row_bytes = shape[2] // block * block_bytes
    rows = np.ndarray([*shape[:2], row_bytes], np.uint8, stream.read(size), offset, [*strides, 1]).copy()
    if type_id == TYPES.I32:
        return torch.from_numpy(rows.view(np.int32)).long()
    return torch.from_numpy(gguf.dequantize(rows, TYPES(type_id))).double()


def cases(op, type_name, step):
    """Yield parameters, operands before the op and outputs after it, each as [matrices, rows, width]."""
    text = probe("trial", KINDS.index(op), TYPES[type_name].value, step).stdout
    stream = io.BytesIO(text.encode(errors="surrogateescape"))
    for line in stream:
        head, before, after = json.loads(line), {}, {}
        for name, written, *layout in head["operands"]:
            before[name] = read_tensor(stream, *layout)
            if written:
                after[name] = read_tensor(stream, *layout)
        yield head, before, after


def embed(head, t):
    return {"out": F.embedding(t["ids"][..., 0], t["table"][0])}


def norm(head, t):
    return {"out": F.rms_norm(t["x"], t["x"].shape[-1:], t["weight"][0, 0], head["number"])}


def linear(head, t):
    return {
        p + "out": F.linear(t["x"], t[p + "weight"][0]) + t.get(p + "bias", 0) + t.get(p + "residual", 0)
        for p in (f"projections[{i}]." for i in range(4))
        if p + "weight" in t
    }


def rope(head, t):
    x = t["x"].unflatten(-1, (-1, head["head_size"])).clone()
    if "norm" in t:
        x = F.rms_norm(x, x.shape[-1:], t["norm"][0, 0], head["number"])
    turns = torch.complex(*t["turns"].chunk(2, -1)).unsqueeze(-2)
    rotated = x[..., : t["turns"].shape[-1]]
    a, b = rotated.chunk(2, -1) if head["halves"] else (rotated[..., 0::2], rotated[..., 1::2])
    turned = torch.complex(a, b) * turns
    a[:], b[:] = turned.real, turned.imag
    return {"x": x.flatten(-2)}


def kv_store(head, t):
    slots, result = t["slots"].flatten(), {}
    for name in "kv":
        cache = result[name + "_cache"] = t[name + "_cache"].clone()
        rows = t[name][0].clamp(-65504, 65504).half().double().unflatten(-1, (-1, cache.shape[-1]))
        cache.unflatten(1, (-1, PAGE))[slots // PAGE, :, slots % PAGE] = rows
    return result


def attention(head, t):
    outs = []
    for first, count, position, sequence in t["spans"][0].tolist():
        at = torch.arange(position + count)
        pages = t["pages"][0, sequence, at // PAGE]
        k, v = (t[name].unflatten(1, (-1, PAGE))[pages, :, at % PAGE] for name in ("k_cache", "v_cache"))
        q = t["q"][0, first : first + count].unflatten(-1, (-1, k.shape[-1]))
        out = F.scaled_dot_product_attention(
            *(x.transpose(0, 1) for x in (q, k, v)),
            at <= at[position:, None],
            scale=head["number"],
            enable_gqa=True,
        )
        outs.append(out.transpose(0, 1).flatten(1))
    return {"out": torch.cat(outs)[None]}


def route(head, t):
    logits = torch.where(t["logits"].isnan(), -torch.inf, t["logits"])
    best, ids = (x[..., : t["ids"].shape[-1]] for x in logits.sort(descending=True, stable=True))
    return {"ids": ids, "weights": best.softmax(-1)}


def experts(head, t):
    x = t["x"][0]
    ids = t["ids"][0] if "ids" in t else torch.zeros(len(x), 1, dtype=torch.long)
    matrices = t["slots"].flatten()[ids] if "slots" in t else ids
    out = t.get("residual", torch.zeros_like(t["x"]))
    for m, (gate, up, down) in enumerate(zip(t["gate"], t["up"], t["down"], strict=True)):
        share = ((matrices == m) * t.get("weights", 1)).sum(-1, keepdim=True)
        out = out + share * F.linear(F.silu(F.linear(x, gate)) * F.linear(x, up), down)
    return {"out": out}


@pytest.mark.parametrize(
    ("op", "type_name", "step"),
    [
        (embed, "Q6_K", 1),
        (norm, "F32", 1),
        (linear, "Q4_K", 2),
        (linear, "BF16", 5),
        (rope, "F32", 1),
        (kv_store, "F32", 1),
        (attention, "F32", 3),
        (route, "F32", 1),
        (experts, "Q5_1", 1),
    ],
)
def test_reference_agrees_with_pytorch(op, type_name, step):
    count = 0
    for head, before, after in cases(op.__name__, type_name, step):
        torch.testing.assert_close(after, op(head, before), rtol=2e-7, atol=1e-9, equal_nan=True)
        count += 1
    assert count >= 10
