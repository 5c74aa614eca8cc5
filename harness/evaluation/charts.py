"""Line charts as inline SVG that takes its colours from the page's theme."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

COLOURS = 6  # the style sheet's --series-0 and on
_MOST_POINTS = 200
# matplotlib refuses CSS variables, so it draws in stand-ins that are then replaced.
_TEXT, _GRID, _HUMAN = "#010101", "#020202", "#030303"
_SERIES = [f"#04040{index}" for index in range(COLOURS)]
_VARIABLES = {_TEXT: "muted", _GRID: "line", _HUMAN: "muted"} | {
    colour: f"series-{index}" for index, colour in enumerate(_SERIES)
}


@dataclass(frozen=True)
class Line:
    label: str
    points: Sequence[tuple[float, float]]
    colour: int | None = 0  # None draws a dashed yardstick, such as the human score


@dataclass(frozen=True)
class Chart:
    title: str
    lines: Sequence[Line]
    from_zero: bool = False  # or noise in a steady score would fill the chart

    def svg(self) -> Markup:
        """Holds only numbers: titles and labels may be users' text, so the template sets them."""
        import matplotlib
        from matplotlib.figure import Figure
        from matplotlib.ticker import EngFormatter, MaxNLocator

        with matplotlib.rc_context({"svg.fonttype": "none", "font.size": 9}):
            figure = Figure(figsize=(3.6, 2.2))
            axes = figure.add_axes((0.16, 0.2, 0.8, 0.76))
            for line in self.lines:
                steps, values = _thinned(line.points)
                if line.colour is None:
                    axes.plot(steps, values, "--", color=_HUMAN, linewidth=1.2)
                else:
                    style = "o-" if len(steps) < 30 else "-"
                    axes.plot(steps, values, style, color=_SERIES[line.colour % COLOURS], ms=3.5)
            if self.from_zero:
                axes.update_datalim([(0, 0)], updatex=False)
                axes.autoscale_view()
            axes.set_xlabel("step", color=_TEXT)
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
            axes.yaxis.set_major_locator(MaxNLocator(4))
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.yaxis.set_major_formatter("{x:,.6g}")
            axes.tick_params(colors=_TEXT, length=0)
            axes.grid(axis="y", color=_GRID)
            axes.spines[:].set_visible(False)
            drawing = io.StringIO()
            figure.savefig(drawing, format="svg", transparent=True)
        svg = drawing.getvalue()
        svg = re.sub(r'<metadata>.*</metadata>| xmlns[:\w]*="[^"]*"', "", svg, flags=re.DOTALL)
        for colour, variable in _VARIABLES.items():
            svg = svg.replace(colour, f"var(--{variable})")
        return Markup(svg[svg.index("<svg") :])


def _thinned(points: Sequence[tuple[float, float]]) -> np.ndarray:
    """Steps and values. Long curves are averaged in stretches, which also smooths them."""
    stretches = np.array_split(np.array(points, dtype=float), min(len(points), _MOST_POINTS))
    return np.array([stretch.mean(axis=0) for stretch in stretches]).T
