"""The README's chart."""

import statistics
from pathlib import Path

import harness
from matplotlib.figure import Figure


def draw_rates(rates: harness.Rates, path: Path) -> None:
    medians = {
        name: statistics.median(values) for name, values in rates.items() if "back end" not in name
    }
    names = sorted(medians, key=medians.__getitem__)
    figure = Figure(figsize=(7, 2.3), layout="constrained")
    axes = figure.subplots()
    colours = ["#1f6fb2" if name.startswith("ofpipe") else "#aab2ba" for name in names]
    axes.bar_label(
        axes.barh(names, [medians[name] for name in names], color=colours), fmt="{:,.0f}", padding=4
    )
    axes.set_title("Training images a second on two CPU cores", loc="left")
    axes.spines[:].set_visible(False)
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.margins(x=0.1)
    figure.savefig(path, dpi=110)
