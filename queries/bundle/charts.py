"""Inline SVG. Widths are in percent, so a narrow screen squeezes the bars and not the words."""

from collections.abc import Sequence
from datetime import timedelta

from queries.bundle.figures import Activity
from queries.bundle.markup import Markup, joined, tag

CAPTURES = ("enforced", "observed", "imported", "inferred")

_TOP, _PLOT, _ROW = 20, 150, 34


def activity_chart(activity: Activity) -> Markup:
    start, step, bars = activity
    by_day = step >= timedelta(days=1)
    unit = "hour" if not by_day else "day" if step.days == 1 else f"{step.days:,} days"
    times = [(start + n * step).isoformat(" ")[: 10 if by_day else 16] for n in range(len(bars))]
    most, width = max(sum(bar.values()) for bar in bars), 100 / len(bars)
    shapes = [_line(_TOP), _line(_TOP + _PLOT), tag("text", f"{most:,}", x=0, y=_TOP - 6)]
    for n, bar in enumerate(bars):
        top = float(_TOP + _PLOT)
        for capture in (capture for capture in CAPTURES if capture in bar):
            height = max(_PLOT * bar[capture] / most, 1)
            top -= height
            across = {"x": f"{(n + 0.1) * width:.2f}%", "width": f"{0.8 * width:.2f}%"}
            said = tag("title", f"{times[n]}: {bar[capture]:,} {capture}")
            shapes.append(
                tag("rect", said, **across, y=f"{top:.1f}", height=f"{height:.1f}", class_=capture)
            )
    below = _TOP + _PLOT + 18
    shapes.append(tag("text", times[0], x=0, y=below))
    if len(bars) > 1:
        shapes.append(tag("text", times[-1], x="100%", y=below, text_anchor="end"))
    totals = {capture: sum(bar.get(capture, 0) for bar in bars) for capture in CAPTURES}
    legend = (
        tag("span", tag("i", class_=capture), f"{capture} {total:,}")
        for capture, total in totals.items()
        if total
    )
    return _figure(f"Events per {unit}", shapes, below + 6, tag("p", *legend, class_="legend"))


def bar_chart(title: str, counts: Sequence[tuple[str, int]]) -> Markup:
    if not counts:
        return tag("figure", tag("figcaption", title), tag("p", "None in the period."))
    most, shapes = max(count for _, count in counts), []
    for n, (name, count) in enumerate(counts):
        y, width = n * _ROW + 14, f"{max(100 * count / most, 0.5):.2f}%"
        shapes += [
            tag("text", name.replace("_", " "), x=0, y=y),
            tag("text", f"{count:,}", x="100%", y=y, text_anchor="end"),
            tag("rect", x=0, y=y + 5, width=width, height=8, class_="bar"),
        ]
    return _figure(title, shapes, len(counts) * _ROW)


def _figure(title: str, shapes: list[Markup], height: int, *more: Markup) -> Markup:
    drawn = tag("svg", joined(shapes), width="100%", height=height, role="img", aria_label=title)
    return tag("figure", tag("figcaption", title), drawn, *more)


def _line(y: int) -> Markup:
    return tag("line", x1=0, x2="100%", y1=y, y2=y)
