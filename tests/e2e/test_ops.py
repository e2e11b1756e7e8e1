"""The reference ops against PyTorch, transformers and the gguf package, on check-backend's cases."""

import io
import json
from types import SimpleNamespace
from unittest.mock import patch

import gguf
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import probe
from transformers.models.gpt_oss import modeling_gpt_oss as gpt_oss
from transformers.models.qwen3_next import modeling_qwen3_next as qwen3_next

KINDS = ["embed", "norm", "linear", "rope", "kv_store", "attention", "route", "experts"]
KINDS += ["combine", "slice_", "causal_conv", "delta"]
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
    """Yield parameters and types, then operands before and after the op, as [matrices, rows, width]."""
    text = probe("trial", KINDS.index(op), TYPES[type_name].value, step).stdout
    stream = io.BytesIO(text.encode(errors="surrogateescape"))
    for line in stream:
        head, before, after = json.loads(line), {}, {}
        for name, written, *layout in head["operands"]:
            before[name] = read_tensor(stream, *layout)
            head[name] = TYPES(layout[0])
            if written:
                after[name] = read_tensor(stream, *layout)
        yield head, before, after


def embed(head, t):
    return {"out": F.embedding(t["ids"][..., 0], t["table"][0])}


def norm(head, t):
    return {"out": F.rms_norm(t["x"], t["x"].shape[-1:], t["weight"][0, 0], head["epsilon"])}


def linear(head, t):
    return {
        p + "out": F.linear(t["x"], t[p + "weight"][0]) + t.get(p + "bias", 0) + t.get(p + "residual", 0)
        for p in (f"projections[{i}]." for i in range(4))
        if p + "weight" in t
    }


def rope(head, t):
    x = t["x"].unflatten(-1, (-1, head["head_size"])).clone()
    if "norm" in t:
        x = F.rms_norm(x, x.shape[-1:], t["norm"][0, 0], head["epsilon"])
    turns = torch.complex(*t["turns"].chunk(2, -1)).unsqueeze(-2)
    rotated = x[..., : t["turns"].shape[-1]]
    a, b = rotated.chunk(2, -1) if head["pairs"] else (rotated[..., 0::2], rotated[..., 1::2])
    turned = torch.complex(a, b) * turns
    a[:], b[:] = turned.real, turned.imag
    return {"x": x.flatten(-2)}


def kv_store(head, t):
    slots, result = t["slots"].flatten(), {}
    for name in "kv":
        cache = result[name + "_cache"] = t[name + "_cache"].clone()
        values, kind = t[name][0].clamp(-65504, 65504).float().numpy(), head[name + "_cache"]
        rows = torch.from_numpy(gguf.dequantize(gguf.quantize(values, kind), kind))
        rows = rows.double().unflatten(-1, (-1, cache.shape[-1]))
        cache.unflatten(1, (-1, PAGE))[slots // PAGE, :, slots % PAGE] = rows
    return result


def attention(head, t):
    outs, window = [], head["window"] or 1 << 30
    for first, count, position, sequence in t["spans"][0].tolist():
        at = torch.arange(max(0, position - window + 1), position + count)
        pages = t["pages"][0, sequence, at // PAGE]
        k, v = (t[name].unflatten(1, (-1, PAGE))[pages, :, at % PAGE] for name in ("k_cache", "v_cache"))
        q = t["q"][0, first : first + count].unflatten(-1, (-1, k.shape[-1]))
        seen = (at <= at[-count:, None]) & (at > at[-count:, None] - window)
        qkv = [x.transpose(0, 1)[None] for x in (q, k, v)]
        if "sinks" in t:
            groups = q.shape[1] // k.shape[1]
            layer = SimpleNamespace(sinks=t["sinks"], num_key_value_groups=groups, training=False)
            out, _ = gpt_oss.eager_attention_forward(layer, *qkv, seen.double().log(), head["scale"])
        else:
            out = F.scaled_dot_product_attention(*qkv, seen, scale=head["scale"], enable_gqa=True).transpose(
                1, 2
            )
        outs.append(out.flatten(2))
    return {"out": torch.cat(outs, 1)}


def route(head, t):
    logits = torch.where(t["logits"].isnan(), -torch.inf, t["logits"])
    scores = logits.sigmoid() + t["bias"] if "bias" in t else logits
    ids = scores.argsort(descending=True, stable=True)[..., : t["ids"].shape[-1]]
    best = logits.gather(-1, ids)
    gatings = [best.softmax(-1), F.normalize(best.sigmoid(), p=1, dim=-1, eps=2**-14), best.sigmoid()]
    return {"ids": ids, "weights": gatings[head["gating"]]}


def clamped_swiglu(gate, up):
    layer = SimpleNamespace(alpha=1.702, limit=7)
    return gpt_oss.GptOssExperts._apply_gate(layer, torch.stack([gate, up], -1).flatten(-2))


ACTIVATIONS = [lambda g, u: F.silu(g) * u, lambda g, u: F.gelu(g, approximate="tanh") * u, clamped_swiglu]


def experts(head, t):
    def project(name, m, x):
        return F.linear(x, t[name][m], t[name + "_bias"][0, m] if name + "_bias" in t else None)

    x = t["x"][0]
    ids = t["ids"][0] if "ids" in t else torch.zeros(len(x), 1, dtype=torch.long)
    matrices = t["slots"].flatten()[ids] if "slots" in t else ids
    out = t.get("residual", torch.zeros_like(t["x"]))
    for m in matrices[matrices >= 0].unique():
        share = ((matrices == m) * t.get("weights", 1)).sum(-1, keepdim=True)
        hidden = ACTIVATIONS[head["activation"]](project("gate", m, x), project("up", m, x))
        out = out + share * project("down", m, hidden)
    return {"out": out}


def combine(head, t):
    return {
        "out": t.get("residual", 0) + head["scale"] * t["x"] * (t["gate"].sigmoid() if "gate" in t else 1)
    }


def slice_(head, t):
    return {
        "out": t["x"].unflatten(-1, (-1, head["period"])).narrow(-1, head["first"], head["size"]).flatten(-2)
    }


def carry_state(t, scan):
    """Call scan(tokens, state) for each span. It returns their output and the next state."""
    outs, states = [], t["state"].clone()
    for first, count, position, sequence in t["spans"][0].tolist():
        state = states[0, sequence] if position else torch.zeros_like(states[0, sequence])
        out, state = scan(slice(first, first + count), state)
        states[0, sequence] = state.flatten()
        outs.append(out.reshape(1, count, -1))
    return {"out": torch.cat(outs, 1), "state": states}


def causal_conv(head, t):
    channels, taps = t["weight"][0].shape

    def scan(tokens, state):
        x = torch.cat([state.view(-1, channels), t["x"][0, tokens]])
        return F.silu(F.conv1d(x.T, t["weight"][0, :, None], groups=channels)).T, x[1 - taps :]

    return carry_state(t, scan)


def delta(head, t):
    size, heads = t["norm"].shape[-1], t["a"].shape[-1]
    qkv, z = (t[name].unflatten(-1, (-1, size)) for name in ("qkv", "z"))
    (q, k), v = qkv[:, :, :-heads].chunk(2, 2), qkv[:, :, -heads:]
    if head["key_order"]:  # transformers knows only the grouped order
        q, k = (x.repeat(1, 1, heads // x.shape[2], 1) for x in (q, k))
    inputs = q, k, v, t["decay"] * F.softplus(t["a"] + t["a_bias"]), t["b"].sigmoid()
    gated_norm = qwen3_next.Qwen3NextRMSNormGated(size, head["epsilon"])
    gated_norm.weight = torch.nn.Parameter(t["norm"][0, 0], requires_grad=False)

    @patch.object(torch, "float32", torch.float64)  # to which it casts its inputs
    def scan(tokens, state):
        out, state = qwen3_next.torch_recurrent_gated_delta_rule(
            *(x[:, tokens] for x in inputs),
            initial_state=state.view(1, heads, size, size),
            output_final_state=True,
            use_qk_l2norm_in_kernel=True,
        )
        return gated_norm(out, z[:, tokens]), state

    return carry_state(t, scan)


@pytest.mark.parametrize(
    ("op", "type_name", "step"),
    [
        (embed, "Q6_K", 1),
        (norm, "F32", 1),
        (linear, "Q4_K", 2),
        (linear, "BF16", 5),
        (rope, "F32", 1),
        (kv_store, "F32", 3),
        (attention, "F32", 3),
        (route, "F32", 1),
        (experts, "Q5_1", 1),
        (combine, "F32", 1),
        (slice_, "F32", 1),
        (causal_conv, "F32", 1),
        (delta, "F32", 1),
    ],
)
def test_reference_agrees_with_pytorch(op, type_name, step):
    count = 0
    for head, before, after in cases(op.__name__, type_name, step):
        torch.testing.assert_close(after, op(head, before), rtol=2e-7, atol=1e-9, equal_nan=True)
        count += 1
    assert count >= 10
