"""What waits.py feeds to sluice: text, a large vocabulary, checkpoints, chats and tools."""

import json
import random
import re
import struct
import sysconfig
from collections import Counter
from dataclasses import dataclass
from functools import cache
from math import prod
from pathlib import Path
from typing import Any

Json = dict[str, Any]
CONTROLS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TEMPLATE = """
{%- for tool in tools or [] %}{{ tool | tojson }}{% endfor %}
{%- for message in messages %}<|im_start|>{{ message.role + '\n' + (message.content or '') }}
{%- for call in message.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}
{{- '<|im_end|>\n' }}{% endfor %}{{ '<|im_start|>assistant\n' if add_generation_prompt }}"""


@cache
def corpus() -> str:
    """Code and prose that is on every machine: the source of Python's library."""
    folder = Path(sysconfig.get_path("stdlib"))
    paths = sorted([*folder.glob("*.py"), *folder.glob("[!st]*/*.py")])
    return "".join(path.read_text(errors="ignore") for path in paths)


def text_of(size: int, start: int = 0) -> str:
    start %= len(corpus())
    piece = corpus()[start : start + size]
    return piece if len(piece) == size else piece + text_of(size - len(piece))


def tokenizer(size: int) -> Json:
    """Byte-level BPE. Its tokens are the beginnings and ends of the commonest words, and then made-up words
    in other scripts, which fill half of a real vocabulary."""
    pattern = r" ?[^\W\d_]{1,24}| ?[^\w\s]{1,8}\n?|\s{1,128}"
    words = [word for word, _ in Counter(re.findall(pattern, corpus())).most_common()]
    chance, scripts = random.Random(0), [range(0x430, 0x450), range(0x4E00, 0x5A00)]
    words += ["".join(map(chr, chance.choices(chance.choice(scripts), k=3))) for _ in range(size)]
    tokens = dict.fromkeys(bytes([byte]) for byte in range(256))
    for word in words:
        if len(tokens) >= size:
            break
        for end in range(1, len(word) + 1):
            whole = word[:end].encode()
            if end == 1:
                tokens |= {whole[:2]: None}
            tokens |= {whole: None, word[-end:].encode(): None}
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    moved = {byte: 256 + i for i, byte in enumerate(sorted(set(range(256)) - set(printable)))}
    spelled = [token.decode("latin-1").translate(moved) for token in tokens][: size - len(CONTROLS)]
    ids = {token: i for i, token in enumerate(spelled)}
    merges = [f"{t[:i]} {t[i:]}" for t in spelled for i in range(1, len(t)) if t[:i] in ids and t[i:] in ids]
    return {
        "model": {"type": "BPE", "vocab": ids, "merges": merges, "ignore_merges": True},
        "added_tokens": [{"id": len(ids) + i, "content": c, "special": True} for i, c in enumerate(CONTROLS)],
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
        "decoder": {"type": "ByteLevel"},
    }


@dataclass(frozen=True)
class Shape:
    """Of a Llama model."""

    layers: int = 1
    width: int = 32
    hidden: int = 32
    heads: int = 1
    head_size: int = 32
    vocabulary: int = 512

    def tensors(self) -> dict[str, list[int]]:
        inner = self.heads * self.head_size
        layer = {f"self_attn.{part}_proj": [inner, self.width] for part in "qkv"}
        layer |= {"self_attn.o_proj": [self.width, inner], "mlp.down_proj": [self.width, self.hidden]}
        layer |= {f"mlp.{part}_proj": [self.hidden, self.width] for part in ("gate", "up")}
        layer |= {f"{part}_layernorm": [self.width] for part in ("input", "post_attention")}
        shapes = {"embed_tokens": [self.vocabulary, self.width], "norm": [self.width]}
        shapes |= {f"layers.{i}.{name}": shape for i in range(self.layers) for name, shape in layer.items()}
        return {f"model.{name}.weight": shape for name, shape in shapes.items()}


@cache
def weights() -> bytes:
    """BF16, with which a model 32 wide is far less sure of a token than a trained one: the hard case."""
    chance = random.Random(0)
    return b"".join(struct.pack("<f", chance.gauss(0, 0.7))[2:] for _ in range(500_009))


def write_checkpoint(folder: Path, shape: Shape) -> None:
    folder.mkdir()
    config = {
        "model_type": "llama",
        "num_hidden_layers": shape.layers,
        "hidden_size": shape.width,
        "intermediate_size": shape.hidden,
        "num_attention_heads": shape.heads,
        "head_dim": shape.head_size,
        "vocab_size": shape.vocabulary,
        "max_position_embeddings": 1 << 20,
        "tie_word_embeddings": True,
        "bos_token_id": shape.vocabulary - len(CONTROLS),
        "eos_token_id": shape.vocabulary - 1,
    }
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer(shape.vocabulary)))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    header, size = {}, 0
    for name, sizes in shape.tensors().items():
        header[name] = {"dtype": "BF16", "shape": sizes, "data_offsets": [size, size + 2 * prod(sizes)]}
        size += 2 * prod(sizes)
    with (folder / "model.safetensors").open("wb") as file:
        listing = json.dumps(header).encode()
        file.write(struct.pack("<Q", len(listing)) + listing)
        for start in range(0, size, len(weights())):
            file.write(weights()[: size - start])


def record(number: int) -> Json:
    """The schema of an object with the kinds of field that agents' tools have."""
    fields = {
        f"path{number}": {"type": "string", "maxLength": 60, "description": text_of(200, 200 * number)},
        "line": {"type": "integer", "minimum": 1, "maximum": 100_000},
        "mode": {"enum": ["read", "write", "append"]},
        "tags": {"type": "array", "items": {"type": "string", "maxLength": 20}, "maxItems": 4},
    }
    return {"type": "object", "properties": fields, "required": list(fields)}


def agent_chat(messages: int, tools: int) -> tuple[Json, Json]:
    """One task and then calls with results of 2 kB, in OpenAI's form and in Anthropic's."""
    task = {"role": "user", "content": text_of(2000)}
    openai: list[Json] = [task]
    anthropic: list[Json] = [task]
    for i in range(messages // 2):
        result, arguments = text_of(2000, 2000 * i), {"path0": f"file{i}.py", "line": i}
        call = {"id": str(i), "function": {"name": "tool0", "arguments": json.dumps(arguments)}}
        openai += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": str(i), "content": result},
        ]
        use = {"type": "tool_use", "id": str(i), "name": "tool0", "input": arguments}
        anthropic += [
            {"role": "assistant", "content": [use]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": str(i), "content": result}]},
        ]
    named = [({"name": f"tool{i}", "description": text_of(500, 500 * i)}, record(i)) for i in range(tools)]
    functions = [{"type": "function", "function": tool | {"parameters": schema}} for tool, schema in named]
    return (
        {"messages": openai, "tools": functions},
        {"messages": anthropic, "tools": [tool | {"input_schema": schema} for tool, schema in named]},
    )
