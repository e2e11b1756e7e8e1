"""Seeds for the targets that read models: each family as transformers saves it, and as sluice converts it."""

import copy
import json
import struct
import tempfile
from functools import cache
from pathlib import Path

import gguf
import transformers
from checkpoints import SHAPES
from harness import sluice
from test_convert_families import LINEAR, MIXTURE, SHARED
from tiny_models import fuse_experts, join_linear_inputs, rewrite
from vocabularies import PATTERNS, write_gguf

PART_END = b"\n====\n"
TEMPLATE = "{{ bos_token }}{% for m in messages %}{{ m.content + eos_token }}{% endfor %}"
SMALL = SHAPES | dict(vocab_size=16, hidden_size=32, intermediate_size=32, num_hidden_layers=1)
SMALL |= dict(bos_token_id=1, eos_token_id=2, pad_token_id=0)
HYBRID = LINEAR | dict(num_hidden_layers=2)
LONGER = dict(rope_theta=1000.0, factor=4.0, original_max_position_embeddings=256)
FAMILIES = {
    "llama": dict(attention_bias=True),
    "llama 3": dict(
        rope_parameters=dict(rope_type="llama3", low_freq_factor=1.0, high_freq_factor=4.0, **LONGER)
    ),
    "qwen2": dict(tie_word_embeddings=True),
    "qwen3": dict(rope_parameters=dict(rope_type="yarn", **LONGER), max_position_embeddings=1024),
    "qwen3_moe": dict(num_experts=2, norm_topk_prob=True, **MIXTURE),
    "granitemoe": dict(num_local_experts=2),
    "gpt_oss": dict(num_hidden_layers=2, num_local_experts=2, num_experts_per_tok=2),
    "gemma3_text": dict(query_pre_attn_scalar=32, sliding_window=64),
    "glm4_moe": dict(n_routed_experts=2, first_k_dense_replace=0, **MIXTURE),
    "qwen3_next": HYBRID | SHARED,
    "qwen3_5_text": HYBRID,
    "qwen3_5_moe_text": HYBRID | SHARED,
}
OTHER_LAYOUTS = {"qwen3_next": join_linear_inputs, "qwen3_moe": fuse_experts}
SPECIALS = ["<unk>", "<s>", "</s>"]
LETTERS = [*SPECIALS, "a", "b", "ab", "Ġ", "Ġab", "▁", "▁a", "<0x0A>", "<|im_end|>", "<|fim_prefix|>"]
MERGES = ["a b", "Ġ ab"]


def tokenizer_files(byte_level):
    model = dict(type="BPE", vocab={text: number for number, text in enumerate(LETTERS)}, byte_fallback=True)
    added = [dict(id=number, content=text, special=True) for number, text in enumerate(SPECIALS)]
    tokenizer = dict(added_tokens=added, model=model | dict(merges=MERGES))
    if byte_level:
        split = dict(type="Split", pattern=dict(Regex=PATTERNS["qwen2"]), behavior="Isolated")
        steps = [split, dict(type="ByteLevel", add_prefix_space=False, use_regex=False)]
        tokenizer |= dict(
            normalizer=dict(type="NFC"), pre_tokenizer=dict(type="Sequence", pretokenizers=steps)
        )
    else:
        single = [dict(SpecialToken=dict(id="<s>")), dict(Sequence=dict(id="A"))]
        tokenizer |= dict(
            model=model | dict(merges=[["a", "b"], ["▁", "a"]], unk_token="<unk>"),
            pre_tokenizer=dict(type="Metaspace", replacement="▁", prepend_scheme="first", split=False),
            post_processor=dict(
                type="TemplateProcessing", single=single, special_tokens={"<s>": dict(ids=[1])}
            ),
        )
    settings = dict(bos_token="<s>", eos_token=dict(content="</s>"), add_bos_token=True)
    settings["added_tokens_decoder"] = {"13": dict(content="<think>", special=False)}
    settings["chat_template"] = TEMPLATE if byte_level else [dict(name="default", template=TEMPLATE)]
    return {
        "tokenizer.json": tokenizer,
        "tokenizer_config.json": settings,
        "generation_config.json": dict(eos_token_id=[2, 11]),
    }


@cache
def saved():
    """For each family: its folder as the safetensors target takes it, and the headers of its GGUF files."""
    transformers.logging.disable_progress_bar()
    found = {}
    for number, (family, settings) in enumerate(FAMILIES.items()):
        config = transformers.AutoConfig.for_model(family.split()[0], **copy.deepcopy(SMALL | settings))
        files = tokenizer_files(byte_level=number % 2)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
            for file, content in files.items():
                (folder / file).write_text(json.dumps(content))
            kind = ["Q8_0", "F16", "Q4_0", "BF16", "Q4_K_M", "F32"][number % 6]
            sluice("convert", folder, folder / "out.gguf", "--type", kind, "-t", 1)
            weights = (folder / "model.safetensors").read_bytes()
            header = json.loads(weights[8 : 8 + int.from_bytes(weights[:8], "little")])
            for tensor in header.values():
                tensor.pop("data_offsets", None)
            files |= {"config.json": json.loads((folder / "config.json").read_text()), "type": kind}
            if family in OTHER_LAYOUTS:
                rewrite(folder / "out.gguf", folder / "other.gguf", OTHER_LAYOUTS[family])
            headers = [header_of(path) for path in sorted(folder.glob("*.gguf"))]
            found[family] = files | {"model.safetensors": header}, headers
    return found


def header_of(path):
    return path.read_bytes()[: gguf.GGUFReader(path).data_offset]


def in_fp8(files):
    """With the scales in a shard of their own."""
    weights = files.pop("model.safetensors")
    scales = {f"{name}_scale_inv": dict(dtype="F32", shape=[1, 1]) for name in weights if "_proj" in name}
    for name in scales:
        weights[name.removesuffix("_scale_inv")]["dtype"] = "F8_E4M3"
    files["config.json"]["quantization_config"] = dict(quant_method="fp8", weight_block_size=[128, 128])
    index = dict(weight_map=dict(a="first.safetensors", b="second.safetensors"))
    return files | {
        "first.safetensors": weights,
        "second.safetensors": scales,
        "model.safetensors.index.json": index,
    }


def in_mxfp4(files):
    weights = files["model.safetensors"]
    for name in [name for name in weights if name.endswith("_proj")]:
        experts, columns, rows = weights.pop(name)["shape"]
        weights[f"{name}_blocks"] = dict(dtype="U8", shape=[experts, rows, columns // 32, 16])
        weights[f"{name}_scales"] = dict(dtype="U8", shape=[experts, rows, columns // 32])
    files["config.json"]["quantization_config"] = dict(quant_method="mxfp4")
    return files


def folders():
    plain = {family: files for family, (files, _) in saved().items()}
    packed = [in_fp8(copy.deepcopy(plain["qwen3_moe"])), in_mxfp4(copy.deepcopy(plain["gpt_oss"]))]
    yield from (json.dumps(files, separators=",:") for files in [*plain.values(), *packed])
    header = b'{"a":{"dtype":"F16","shape":[1,2],"data_offsets":[0,4]},"__metadata__":{"format":"pt"},'
    header += b'"b":{"dtype":"U8","shape":[],"data_offsets":[4,5]}} '
    yield struct.pack("<Q", len(header)) + header + b"12345"


def shard(path, number):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_uint16("split.no", number)
    writer.add_uint16("split.count", 2)
    writer.add_int32("split.tensors.count", 2)
    writer.add_array("nested", [[1, 2], ["a"]])
    writer.add_custom_alignment(64)
    writer.add_tensor_info(f"t{number}", (2, 34), "uint8", 68, gguf.GGMLQuantizationType.Q8_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    return path.read_bytes()


def gguf_files():
    yield from (header for _, headers in saved().values() for header in headers)
    common = dict(tokens=LETTERS, token_type=[2, 3, 3, *[1] * 7, 6, 4, 3], bos_token_id=1, eos_token_id=2)
    kinds = [dict(model="gpt2", pre=pre, merges=MERGES) for pre in ["gpt-2", "qwen2", "llama-bpe"]]
    kinds.append(dict(model="llama", scores=[-float(n) for n in range(len(LETTERS))], add_eos_token=True))
    text = "ab aab<s> e\u0301\u0323 \u1100\u1161\u11a8\n".encode()
    with tempfile.TemporaryDirectory() as name:
        path = Path(name) / "seed.gguf"
        yield from (write_gguf(path, **common, **kind).read_bytes() + 2 * PART_END + text for kind in kinds)
        yield shard(path, 0) + PART_END + shard(path, 1)
