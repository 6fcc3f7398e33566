"""The tables and the chart of the comparison with Vela. Results are {run: {set of models: [Comparison]}}."""

import statistics

TITLES = {
    "cycles": "cycles",
    "sram": "SRAM",
    "flash": "flash",
    "time": "compile time",
    "unchecked time": "with `--no-verify`",
    "memory": "peak memory",
}


def markdown(heading, rows, text_columns=1):
    rule = ["---"] * text_columns + ["---:"] * (len(heading) - text_columns)
    return "".join(f"| {' | '.join(line)} |\n" for line in [heading, rule, *rows])


def mean(rows, column):
    return statistics.geometric_mean(row.ratio(column) for row in rows)


def spread(rows, column):
    """The geometric mean, the median and the worst."""
    ratios = [row.ratio(column) for row in rows]
    return f"{mean(rows, column):.2f} / {statistics.median(ratios):.2f} / {max(ratios):.2f}"


def summary(results, columns=("cycles", "sram", "flash")):
    lines = [
        [str(run), name, *(spread(rows, column) for column in columns)]
        for run, sets in results.items()
        for name, rows in sets.items()
    ]
    return markdown(["mean / median / worst", "models", *(TITLES[column] for column in columns)], lines, 2)


def compile_costs(results):
    return summary(results, ("time", "unchecked time", "memory"))


def by_model(sets):
    """Our own figures for each model, each with its ratio."""
    lines = []
    for name, rows in sets.items():
        for row in rows:
            figures = [f"{row.ours[column]:,} ({row.ratio(column):.2f})" for column in ("cycles", "sram", "flash")]
            lines.append([row.model.stem, name, *figures, f"{row.ours['cycles'] / row.ours['bound']:.2f}"])
    return markdown(["model", "set", "cycles", "SRAM, bytes", "flash, bytes", "cycles / lower bound"], lines, 2)


def chart(panels):
    """An SVG with a panel of bars for each title and its rows."""
    left, unit, gap, line, top = 150, 200, 70, 24, 60
    colours = {"cycles": "#2a6fbb", "sram": "#e08a1e"}
    models = [row.model.stem for row in next(iter(panels.values()))]
    width, bottom = left + len(panels) * (unit + gap), top + line * (len(models) + 1)
    svg = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 24}" font-family="sans-serif" '
        f'font-size="12"><rect width="100%" height="100%" fill="white"/>'
    ]
    for index, name in enumerate([*models, "geometric mean"]):
        svg.append(f'<text x="{left - 8}" y="{top + line * index + 14}" text-anchor="end">{name}</text>')
    for place, (column, colour) in enumerate(colours.items()):
        svg.append(f'<text x="{left + 110 * place}" y="18" fill="{colour}">■ {TITLES[column]} / Vela</text>')
    for panel, (title, rows) in enumerate(panels.items()):
        x = left + panel * (unit + gap)
        svg.append(f'<text x="{x}" y="{top - 12}" font-weight="bold">{title}</text>')
        svg.append(f'<path d="M{x + unit} {top - 4}V{bottom + 4}" stroke="#888" stroke-dasharray="3"/>')
        svg.append(f'<text x="{x + unit}" y="{bottom + 18}" text-anchor="middle">Vela</text>')
        for place, (column, colour) in enumerate(colours.items()):
            for index, ratio in enumerate([*(row.ratio(column) for row in rows), mean(rows, column)]):
                y = top + line * index + 10 * place
                svg.append(f'<rect x="{x}" y="{y}" width="{ratio * unit:.0f}" height="9" fill="{colour}"/>')
                svg.append(f'<text x="{x + ratio * unit + 3:.0f}" y="{y + 8}" font-size="9">{ratio:.2f}</text>')
    return "\n".join([*svg, "</svg>\n"])
