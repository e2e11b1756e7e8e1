"""What every GPU backend is compared with the CPU backend on."""

from logits import decode, feed
from tiny_models import random_tokens

ARCHITECTURES = (
    "llama qwen2 qwen3 qwen3moe granitemoe gpt-oss gemma3-untied glm4moe qwen3next qwen35 qwen35moe"
)
A, B = random_tokens(70, 0), random_tokens(10, 1)
# A prompt that crosses a page and the windows, one beside a decoding sequence, then replayed steps.
STEPS = [
    feed((0, A[:66], 3)),
    feed((1, B[:5]), (0, A[66:67])),
    *decode(A[67:69]),
    feed((0, A[69:]), (1, B[5:6])),
]
