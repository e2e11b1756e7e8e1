"""`sluice perplexity` against llama-perplexity."""

import re
import struct

import pytest
from checkpoints import save_model
from harness import llama_cpp, refusal, sluice, trained_folder

TEXT = """\
A sluice is a channel with a gate that holds water back or lets it through. Millers built them to keep a
steady flow on the wheel, and canal engineers used them to fill and empty their locks. The gate is usually a
plank or a steel plate that slides in two grooves. When it is raised, water rushes out underneath, faster
where the pond behind it is deeper. Farmers on flat land open their sluices in spring, so that the river
spreads over the meadows and leaves its silt there. Along the coast the gates work the other way round: they
swing shut as the tide comes in, and open again when it falls, so that the fields can drain. Gold miners
gave the same name to a long wooden box with ridges across its floor. They shovelled gravel into the top and
let a stream carry the light stones away, while the heavy metal settled behind the ridges. In every case the
idea is the same. Water does the work, and a simple barrier decides how much of it arrives, and when.
"""


def figures(label, done):
    """The value after a label, and its uncertainty if one follows."""
    found = re.search(label + r" *[:=] *(\S+)(?: (?:±|\+/-) +(\S+))?", done.stdout + done.stderr)
    return [float(number) for number in found.groups() if number]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two versions of the trained model, and llama-perplexity's logits from the coarser one."""
    folder = tmp_path_factory.mktemp("perplexity")
    (folder / "text").write_text(TEXT)
    for name in ("F32", "Q4_0"):
        sluice("convert", trained_folder(), folder / name, "--type", name)
    flags = ("-f", "text", "-c", 104, "--chunks", 2, "--kl-divergence-base", "base", "--no-warmup")
    llama_cpp("llama-perplexity", "-m", "Q4_0", *flags, cwd=folder)
    return folder


def test_perplexity_and_divergence_agree(folder):
    compare = ("-m", "F32", "-c", 104, "--kl-divergence", "--kl-divergence-base", "base")
    theirs = llama_cpp("llama-perplexity", *compare, "--no-warmup", cwd=folder)
    ours = sluice("perplexity", *compare, cwd=folder)
    assert figures(r"Mean PPL\(base\)", ours) == pytest.approx(figures(r"Mean PPL\(base\)", theirs), rel=1e-4)
    for label in (r"Mean PPL\(Q\)", "Mean +KLD", "Median +KLD", "99.0% +KLD", "Maximum KLD", "Same top p"):
        assert figures(label, ours) == pytest.approx(figures(label, theirs), rel=0.02), label

    plain = sluice("perplexity", "-m", "F32", "-f", "text", "-c", 104, "--chunks", 2, cwd=folder)
    assert figures("PPL", plain) == figures(r"Mean PPL\(Q\)", ours)


def test_a_chunk_longer_than_one_batch_of_logits(tmp_path):
    save_model(tmp_path, "qwen3_moe", max_position_embeddings=1024)
    sluice("convert", tmp_path, tmp_path / "model", "--type", "F32")
    (tmp_path / "text").write_text(TEXT * 2)
    flags = ("-m", "model", "-f", "text", "-c", 601, "--chunks", 2)
    ours, theirs = (
        sluice("perplexity", *flags, cwd=tmp_path),
        llama_cpp("llama-perplexity", *flags, cwd=tmp_path),
    )
    assert figures("PPL", ours) == pytest.approx(figures("PPL", theirs), rel=1e-4)


def test_saved_logits_serve_both_programs(tmp_path):
    save_model(tmp_path, "qwen3_moe", max_position_embeddings=1024)
    sluice("convert", tmp_path, tmp_path / "model", "--type", "F32")
    (tmp_path / "text").write_text(TEXT)
    base = ("-m", "model", "-c", 128, "--kl-divergence-base", "base")
    saving = sluice("perplexity", *base, "-f", "text", "--chunks", 2, cwd=tmp_path)
    assert "add --kl-divergence" in refusal("perplexity", *base, "-f", "text", cwd=tmp_path)
    ours = sluice("perplexity", *base, "--kl-divergence", cwd=tmp_path)
    for done in (ours, llama_cpp("llama-perplexity", *base, "--kl-divergence", cwd=tmp_path)):
        assert abs(figures("Mean +KLD", done)[0]) < 1e-4
        assert figures(r"Mean PPL\(base\)", done)[0] == pytest.approx(figures("PPL", saving)[0], rel=1e-3)


def test_bad_input(folder):
    def refused(content, *flags):
        (folder / "bad").write_bytes(content)
        return refusal(
            "perplexity", "-m", "Q4_0", "--kl-divergence", "--kl-divergence-base=bad", *flags, cwd=folder
        )

    base = (folder / "base").read_bytes()
    rows = 20 + 2 * 104 * 4
    assert "not a logits file" in refused(TEXT.encode())
    assert "cut off" in refused(base[:-1])
    assert "cut off" in refused(base[:8] + struct.pack("<3i", *[2**31 - 1] * 3))
    assert "another model" in refused(base[:12] + struct.pack("<i", 49150) + base[16:])
    assert "holds token -1" in refused(base[:20] + b"\xff" * 4 + base[24:])
    assert "damaged" in refused(base[:rows] + b"\xff" * 4 + base[rows + 4 :])
    assert "saved with -c 104" in refused(base, "-c", 512)
    assert "fewer than one chunk of 512" in refusal("perplexity", "-m", "Q4_0", "-f", "text", cwd=folder)
