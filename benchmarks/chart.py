"""The README's chart."""

import statistics
from pathlib import Path

import harness
from matplotlib.figure import Figure


def draw_recipes(rates: harness.Rates, peers: dict[str, str], path: Path) -> None:
    """`peers` has the contender that each recipe is held against."""
    figure = Figure(figsize=(7.5, 3.4), layout="constrained")
    axes = figure.subplots()
    for row, (recipe, peer) in enumerate(peers.items()):
        ours, theirs = statistics.median(rates[recipe]), statistics.median(rates[peer])
        ratio = statistics.median(a / b for a, b in zip(rates[recipe], rates[peer], strict=True))
        bars = axes.barh([row - 0.2, row + 0.2], [ours, theirs], 0.38, color=["#1f6fb2", "#aab2ba"])
        labels = f"{ours:,.0f}  ofpipe, {ratio:.1f}x", f"{theirs:,.0f}  {peer.partition(', ')[2]}"
        axes.bar_label(bars, labels, padding=4)
    axes.set_yticks(range(len(peers)), list(peers))
    axes.invert_yaxis()
    axes.set_title("Training photos a second on two CPU cores, by recipe", loc="left")
    axes.spines[:].set_visible(False)
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.margins(x=0.28)
    figure.savefig(path, dpi=110)
