"""The table and the chart of matrix.py."""

from pathlib import Path
from statistics import median

import matplotlib
from compare import SLUICE, Rates, markdown
from matplotlib.figure import Figure

DEEP = " at depth "


def cell(by_name: dict[str, list[float]]) -> str:
    """Our rate, and its ratio to that of the fastest peer."""
    ours = median(by_name[SLUICE])
    peers = [median(runs) for name, runs in by_name.items() if name != SLUICE]
    return f"{ours:.{1 if ours < 100 else 0}f}" + (f" ({ours / max(peers):.2f}x)" if peers else "")


def is_sweep(rates: Rates) -> bool:
    return any(DEEP in test for test in rates)


def write_table(results: dict[str, Rates], path: Path) -> None:
    """One table for an empty context, and one for the depths that have targets."""
    tables = []
    for deep, suffixes in (False, ("",)), (True, (f"{DEEP}16384", f"{DEEP}32768")):
        rows = {name: rates for name, rates in results.items() if is_sweep(rates) == deep}
        seen = {test for rates in rows.values() for test in rates if test.endswith(suffixes)}
        tests = sorted(seen, key=lambda test: (test[:2], len(test), test))
        lines = [
            [name.removesuffix(", by depth"), *(cell(rates[test]) if test in rates else "" for test in tests)]
            for name, rates in rows.items()
        ]
        tables += [markdown([["Model", *tests], *lines])] * bool(lines)
    path.write_text("\n\n".join(tables) + "\n")


def write_chart(results: dict[str, Rates], path: Path) -> None:
    """Speed against depth, for the sweeps that go deepest: one colour for each program."""
    most = max(map(len, filter(is_sweep, results.values())), default=0)
    sweeps = {name: rates for name, rates in results.items() if is_sweep(rates) and len(rates) == most}
    if not sweeps:
        return
    names = list(dict.fromkeys(name for rates in sweeps.values() for runs in rates.values() for name in runs))
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    for axes, (kind, title) in zip(
        figure.subplots(1, 2), {"pp": "Prompt", "tg": "Generation"}.items(), strict=True
    ):
        for number, (row, rates) in enumerate(sweeps.items()):
            for name in names:
                points = [
                    (int(test.partition(DEEP)[2] or 0) / 1024, median(runs[name]))
                    for test, runs in rates.items()
                    if test.startswith(kind) and name in runs
                ]
                label = f"{name}: {row.removesuffix(', by depth')}" if kind == "pp" and points else None
                style = f"C{names.index(name)}o" + ("-", "--", ":", "-.")[number % 4]
                axes.plot([x for x, _ in points], [y for _, y in points], style, label=label, markersize=4)
        axes.set(title=title, xlabel="Depth (1,024 tokens)", ylabel="Tokens per second")
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": SLUICE}):
        figure.savefig(path, metadata={"Date": None})
