"""The stages of gpu_report.py that check results."""

import re
from pathlib import Path

from gpu_session import Failure, NotHere, Session, wholly_on

# A preset of each architecture, with enough layers to have every kind of layer.
ARCHITECTURES = {
    "qwen3-30b-a3b": 2,
    "qwen3-8b": 2,
    "qwen2.5-coder-7b": 2,
    "llama-3.1-8b": 2,
    "gpt-oss-20b": 2,
    "gemma-3-4b": 6,
    "glm-4.5-air": 2,
    "qwen3-coder-next": 4,
    "qwen3.5-35b-a3b": 4,
    "qwen3.5-27b": 4,
}
SANITIZED = ["qwen3-30b-a3b", "gpt-oss-20b", "qwen3-coder-next"]
PLACEMENTS = [
    "-ngl all",
    "-ngl all --kv q8_0",
    "-ngl 1",
    "-cmoe --host-experts stream",
    "-cmoe --host-experts 50%",
    "-ncmoe 1 --expert-cache {gpu}=off",
]
# Of the KL divergence from the CPU's logits. A token that is routed otherwise raises only the mean.
MEDIAN_LIMIT, MEAN_LIMIT = 0.001, 0.01
QUESTION, ANSWER = "The capital of France is", "Paris"


def check_backend(session: Session) -> None:
    for gpu in session.gpus:
        with session.step():
            quick = ["--quick"] if session.arguments.rehearse else ["--no-timings"]
            report = session.json("check-backend", "--device", gpu, *quick, statuses=(0, 1))
            for variant in report["devices"]:
                rows = variant["results"] + variant["extensions"]
                counts = ", ".join(
                    f"{sum(row[key] for row in rows)} {key}" for key in ("right", "declined", "wrong")
                )
                session.write(f"{gpu} {variant['variant'] or ''}: {counts}")
                for row in rows:
                    text = f"{row['op']} {row['format'] or ''}: {row['reason']}\n{row['case']}"
                    if row["wrong"]:
                        session.fail(text)
                    elif row["declined"]:
                        session.write("Declined: " + text)


def timings(session: Session) -> None:
    """check-backend's rates for each op, with the usual formats."""
    for gpu in session.gpus:
        for only in ["--op attention", "--op delta", "--type Q4_K", "--type Q8_0", "--type MXFP4"]:
            with session.step():
                session.quote(session.run(session.sluice("check-backend", "--device", gpu, *only.split())))


def divergence(output: str, label: str) -> float:
    found = re.search(label + r" +KLD: *(\S+)", output)
    if not found:
        raise Failure(f"perplexity printed no {label} KLD\n{output}")
    return float(found[1])


def parity(session: Session, title: str, model: Path) -> None:
    """Each GPU reads a text as a prompt, and then token by token."""
    context = 16 if session.arguments.rehearse else 256
    base = ["-m", model, "--kl-divergence-base", model.with_name("logits")]
    session.run(
        session.sluice("perplexity", *base, "--device", "cpu", "-f", __file__, "-c", context, "--chunks", 1)
    )
    for gpu in session.gpus:
        figures, wrong = [], False
        for phase, flags in (("prompt", []), ("decode", ["-ub", "1"])):
            output = session.run(
                session.sluice("perplexity", *base, "--kl-divergence", *wholly_on(gpu), *flags)
            )
            median, mean = divergence(output, "Median"), divergence(output, "Mean")
            figures.append(f"{phase} {median:.6f}, {mean:.6f}")
            wrong |= not (median <= MEDIAN_LIMIT and mean <= MEAN_LIMIT)
        (session.fail if wrong else session.write)(f"{title} on {gpu}: " + "; ".join(figures))


def parity_of(session: Session, models: dict[str, list[object]]) -> None:
    session.write(
        f"Median and mean KL divergence from the CPU backend; the limits are {MEDIAN_LIMIT} and {MEAN_LIMIT}."
    )
    for title, (preset, *flags) in models.items():
        with session.step(), session.model(str(preset), *flags) as model:
            parity(session, title, model)


def architectures(session: Session) -> None:
    parity_of(session, {preset: [preset, "--layers", layers] for preset, layers in ARCHITECTURES.items()})


def formats(session: Session) -> None:
    report = session.json("check-backend", "--device", "cpu", "--op", "embed", "--quick")
    names = [row["format"] for row in report["devices"][0]["results"]]
    parity_of(session, {name: ["qwen3-30b-a3b", "--layers", 1, "--type", name] for name in names})


def text(session: Session) -> None:
    if not session.arguments.trained:
        raise NotHere("it needs --trained MODEL")
    flags = ["-m", session.arguments.trained, "--raw", "-p", QUESTION, "-n", 40, "--temp", 0, "-c", 256]
    for gpu in session.gpus:
        with session.step():
            output = session.run(session.sluice("run", *flags, *wholly_on(gpu)))
            session.quote(f"{gpu}: {QUESTION}{output}")
            if ANSWER not in output:
                session.fail(f"{gpu} did not say {ANSWER}")


def sanitize(session: Session, tool: str, title: str, command: list[str]) -> None:
    with session.step():
        session.run([session.arguments.sanitizer, "--tool", tool, "--error-exitcode", 9, *command])
        session.write(f"{tool} is clean for {title}")


def sanitize_ops(session: Session) -> None:
    gpu = session.gpu()
    for tool in ("memcheck", "racecheck", "synccheck"):
        sanitize(
            session,
            tool,
            "check-backend --quick",
            session.sluice("check-backend", "--device", gpu, "--quick"),
        )


def sanitize_models(session: Session) -> None:
    gpu = session.gpu()
    sweep = ["-p", session.tokens(2, 9, 33, 600), "-n", 2, "-d", session.tokens(0, 1100), "-r", 1]
    batched = ["--batched", "-npp", session.tokens(70), "-ntg", 2, "-npl", "3,32"]
    for preset in SANITIZED:
        with session.step(), session.model(preset, "--layers", ARCHITECTURES[preset]) as model:
            bench = session.sluice("bench", "-m", model, "--device", f"{gpu},cpu", "--no-warmup")
            for placement in PLACEMENTS:
                flags = placement.format(gpu=gpu)
                sanitize(
                    session,
                    "memcheck",
                    f"{preset} with `{flags}`",
                    [*bench, *map(str, sweep), *flags.split()],
                )
            sanitize(
                session,
                "memcheck",
                f"{preset} with many sequences",
                [*bench, *map(str, batched), "-ngl", "all"],
            )
