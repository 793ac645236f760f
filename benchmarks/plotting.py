"""The README's plots of size against reading speed."""

OURS, THEIRS = "tab:blue", "dimgray"


def plot(points, title, reference, path):
    """`points` has each contender's MB/s to decompress, and its size relative to `reference`."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.6, 3.6), layout="constrained")
    axes = figure.subplots()
    ours = [point for name, point in points.items() if name.startswith("kraft")]
    axes.plot(*zip(*ours, strict=True), color=OURS, linewidth=1)
    for name, point in points.items():
        own = name.startswith("kraft")
        colour = OURS if own else THEIRS
        axes.plot(*point, "o", color=colour)
        # Below kraft's line and above the peers, names keep clear of each other.
        shift, side = ((2, -12), "left") if own else ((0, 6), "center")
        label = name.removeprefix("kraft ") if own and name != "kraft -6" else name
        axes.annotate(label, point, shift, textcoords="offset points", ha=side, c=colour)
    axes.set(title=title, xscale="log", xlabel="MB/s to read, on one thread")
    axes.set_ylabel(f"size relative to {reference}")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(x=0.14, y=0.12)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)
