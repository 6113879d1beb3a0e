"""Draws the README's chart."""

from pathlib import Path

from matplotlib.figure import Figure


def draw_styles(in_pillow: dict[str, float], others: dict[str, float], path: Path) -> None:
    """Draws the ratios to torch's loader, which both dicts hold by the title of the style."""
    figure = Figure(figsize=(8.4, 6), layout="constrained")
    axes = figure.subplots()
    groups = {
        "The image stays in Pillow and torchvision": (in_pillow, "#1f6fb2"),
        "Another library gets the whole photo": (others, "#8d98a3"),
    }
    for label, (ratios, color) in groups.items():
        titles = sorted(ratios, key=ratios.__getitem__, reverse=True)
        bars = axes.barh(titles, [ratios[each] for each in titles], 0.72, color=color, label=label)
        axes.bar_label(bars, fmt="%.1fx", padding=4)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xticks([1], ["torch's loader"])
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    axes.margins(x=0.1, y=0.01)
    axes.legend(loc="lower right", frameon=False, fontsize="small")
    figure.suptitle("Images a second after the one changed line, with 2 workers", x=0.01, ha="left")
    figure.savefig(path, dpi=110)
