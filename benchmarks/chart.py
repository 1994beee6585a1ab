"""The chart of a run beside the peers."""

from typing import NamedTuple

import altair as alt

_OURS, _THEIRS = "#1f5fa8", "#9aa3ad"


class Race(NamedTuple):
    title: str
    rates: dict[str, float]
    """Events a second. Ours is first."""


def draw(races: list[Race], path: str) -> None:
    title = alt.Title(
        "Events a second",
        subtitle="Each panel has its own scale. The ledger syncs what it appends; AGT never does.",
        anchor="start",
        offset=14,
    )
    chart = alt.vconcat(*map(_panel, races), title=title, spacing=16)
    chart.configure(background="white", padding=16).configure_view(stroke=None).save(path)


def _panel(race: Race) -> alt.LayerChart:
    rows = [
        {"name": name, "rate": rate, "colour": _THEIRS if place else _OURS}
        for place, (name, rate) in enumerate(race.rates.items())
    ]
    names = alt.Axis(title=None, ticks=False, domain=False, labelFontSize=12, labelPadding=6)
    base = alt.Chart(alt.Data(values=rows)).encode(
        x=alt.X("rate:Q", axis=None), y=alt.Y("name:N", sort=list(race.rates), axis=names)
    )
    bars = base.mark_bar().encode(color=alt.Color("colour:N", scale=None))
    figures = base.mark_text(align="left", dx=5).encode(text=alt.Text("rate:Q", format=",.3r"))
    title = alt.Title(race.title, anchor="start", frame="group", fontSize=12)
    return (bars + figures).properties(title=title, width=460, height=alt.Step(20))
