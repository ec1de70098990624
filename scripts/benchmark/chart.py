"""One section's times as an SVG bar chart."""

from html import escape

from benchmark.markdown import number
from benchmark.results import US, Section

_WIDTH = 640
_MARGIN = 16
_TOP = 52
_BARS_LEFT = 210
_LONGEST_BAR = 360
_LINE = 18
_GROUP_GAP = 14
_INK, _OUR_COLOUR, _PEER_COLOUR = "#24292f", "#0969da", "#afb8c1"


def chart(section: Section) -> str:
    longest = max(row.median(name) for row in section.comparisons for name in row.seconds)
    title = f"{section.title.replace('`', '')}: seconds, shorter is better"
    shapes = [_text(_MARGIN, 28, title, 'font-size="14" font-weight="600"')]
    y = _TOP
    for row in section.comparisons:
        shapes.append(_text(_MARGIN, y + 11, row.input, 'font-weight="600"'))
        for name in row.seconds:
            length = max(1, round(_LONGEST_BAR * row.median(name) / longest))
            colour = _OUR_COLOUR if name == US else _PEER_COLOUR
            shapes += [
                _text(_BARS_LEFT - 8, y + 11, name, 'text-anchor="end"'),
                f'<rect x="{_BARS_LEFT}" y="{y}" width="{length}" height="14" rx="2" fill="{colour}"/>',
                _text(_BARS_LEFT + length + 6, y + 11, number(row.median(name))),
            ]
            y += _LINE
        y += _GROUP_GAP
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y}" viewBox="0 0 {_WIDTH} {y}"',
        f'  role="img" font-family="system-ui, sans-serif" font-size="12" fill="{_INK}">',
        f"<title>{escape(title)}</title>",
        # A background of its own keeps the text legible on a dark page.
        f'<rect width="{_WIDTH}" height="{y}" rx="6" fill="#fff"/>',
        *shapes,
        "</svg>",
    ]
    return "\n".join(lines) + "\n"


def _text(x: int, y: int, content: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(content)}</text>'
