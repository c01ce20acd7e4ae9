"""What the HTML pages share."""

import base64

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined


def templates(package: str) -> Environment:
    """Every value is escaped, so users' text stays text. Any page may include the viewer's parts."""
    loader = ChoiceLoader([PackageLoader(name, ".") for name in (package, "feast.view")])
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    pages.filters |= {
        "css": lambda colour: "#" + bytes(list(colour)).hex(),
        "jpeg": lambda content: "data:image/jpeg;base64," + base64.b64encode(content).decode(),
        "percent": lambda fraction: f"{100 * fraction:.1f}",
        "grouped": "{:,.0f}".format,
        "counted": counted,
        "duration": duration,
    }
    return pages


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.2g} s"
    return f"{seconds / 60:.1f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
