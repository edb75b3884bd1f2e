"""The performance page's chart: each server's latency and rate, for each model."""

from benchmarks.page import PAGE

OURS, THEIRS, INK = "#c2570c", "#a8b0ba", "#24292f"


def draw(results, servers, ours):
    """`results` maps a model and a server to milliseconds and requests a second."""
    import matplotlib

    matplotlib.use("svg")
    from matplotlib import pyplot

    matplotlib.rcParams.update(
        {"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9, "text.color": INK}
    )
    figure, grid = pyplot.subplots(2, len(results), figsize=(10, 5), sharey=True, layout="tight")
    labels = [name.replace("`", "") for name in servers]
    colours = [OURS if name == ours else THEIRS for name in servers]
    for column, (model, result) in enumerate(results.items()):
        for line, unit in enumerate(["ms, 1 connection", "requests/s, 32 connections"]):
            axes, values = grid[line, column], [result[name][line] for name in servers]
            # The slowest server's latency would flatten the rest.
            longest = sorted(values)[-1 if line else -2] * 1.05
            bars = axes.barh(labels, [min(value, longest) for value in values], color=colours)
            texts = [f"{v:,.0f}" if v >= 100 else f"{v:.3g}" for v in values]
            cut = [f"{t} (cut)" if v > longest else t for t, v in zip(texts, values, strict=True)]
            axes.bar_label(bars, cut, padding=3)
            axes.set(xlim=(0, longest * 1.35), xticks=[])
            axes.set_title(f"{model}\n{unit}", loc="left", fontsize=9, fontweight="bold")
            axes.spines[["top", "right", "bottom"]].set_visible(False)
            axes.tick_params(length=0)
    grid[0, 0].invert_yaxis()
    figure.savefig(PAGE.with_suffix(".svg"), metadata={"Date": None, "Creator": None})
