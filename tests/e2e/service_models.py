"""Very small models with each kind of state, chats for them, and a cold run in transformers."""

import random

import numpy as np
import torch
from logits import FLOAT_LIMIT
from tiny_models import GEMMA, MODELS, tiny_file, tiny_model

SMALL = dict(hidden_size=64, intermediate_size=64, num_attention_heads=2, num_key_value_heads=1, head_dim=64)
SMALL |= dict(max_position_embeddings=4096, num_hidden_layers=4)
MODELS |= {
    "full": MODELS["llama"] | SMALL,
    "windowed": GEMMA | SMALL | dict(sliding_window=100, sliding_window_pattern=2),
    "recurrent": MODELS["qwen35"] | SMALL | dict(edit=None, linear_num_key_heads=1, linear_num_value_heads=1),
}
KINDS = ["full", "windowed", "recurrent"]
VOCABULARY, END = 300, 256
OPENING = [1, 2, 3]


def model_file(kind):
    return tiny_file(kind)


def text(count, seed):
    """Texts of different seeds differ in their first token."""
    return [4 + seed % 250, *random.Random(seed).choices(range(END), k=count - 1)]


def chat(*messages):
    """A request's fields for these messages, each a list of tokens."""
    starts = np.cumsum([0, *map(len, messages)]).tolist()
    return dict(tokens=sum(messages, []) + OPENING, starts=starts)


def cold_logits(kind, tokens, rows):
    with torch.no_grad():
        output = tiny_model(kind)(torch.tensor([tokens]), use_cache=False, logits_to_keep=rows)
    return output.logits[0, :, :VOCABULARY]


def check(kind, *jobs, greedy=True):
    """Every token's log-probabilities are those of the job's own text, computed afresh."""
    for job in jobs:
        assert job.kind in ("length", "ended", "closed"), job["error"]
        if not job.picks:
            continue
        logits = cold_logits(kind, job.prompt + job.tokens[:-1], len(job.picks))
        for pick, row in zip(job.picks, logits.log_softmax(1).numpy(), strict=True):
            tokens, values = zip(*pick["best"], (pick["token"], pick["logprob"]), strict=True)
            error = np.sqrt(np.mean((row[list(tokens)] - values) ** 2)) / row.std()
            assert error < FLOAT_LIMIT, (job.id, job["reused"], error)
            assert not greedy or pick["token"] == next(token for token, _ in pick["best"] if token != END)
