"""A report as one HTML page that loads nothing and runs nothing."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from tiergate.analytics import charts
from tiergate.analytics.figures import Report
from tiergate.analytics.sections import breakdown, feedback, headlines, overview, subtitle, warnings

MOST_ROWS = 200


def report_page(report: Report) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    groups = [breakdown(report, by, MOST_ROWS) for by in ("tenant", "intent", "window")]
    return templates.get_template("page.html").render(
        subtitle=subtitle(report),
        warnings=warnings(report),
        headlines=headlines(report),
        charts=charts.charts(report),
        sections=[*overview(report), *feedback(report, MOST_ROWS), *groups],
        width=charts.WIDTH,
        height=charts.HEIGHT,
    )
