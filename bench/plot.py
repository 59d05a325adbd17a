"""The ratios of a run as an SVG bar chart."""

from collections.abc import Mapping
from html import escape

_LABEL_WIDTH, _UNIT_WIDTH, _BAR, _GAP, _TOP = 130, 320, 11, 9, 50
_COLOURS = ("#1f5fa8", "#d9822b", "#5b9a57", "#8a63a8")


def bar_chart(ratios: Mapping[str, Mapping[str, float]]) -> str:
    """`ratios` holds Hexglass over the other provider, by model and then by measure."""
    measures = list(next(iter(ratios.values())))
    parts, y = [], _TOP
    for place, (measure, colour) in enumerate(zip(measures, _COLOURS, strict=True)):
        parts.append(f'<text x="{_LABEL_WIDTH + 130 * place}" y="18" fill="{colour}">■ {escape(measure)}</text>')
    for model, values in ratios.items():
        parts.append(f'<text x="{_LABEL_WIDTH - 8}" y="{y + 2 * _BAR}" text-anchor="end">{escape(model)}</text>')
        for value, colour in zip(values.values(), _COLOURS, strict=True):
            length = value * _UNIT_WIDTH
            parts.append(f'<rect x="{_LABEL_WIDTH}" y="{y}" width="{length:.0f}" height="{_BAR - 1}" fill="{colour}"/>')
            parts.append(f'<text x="{_LABEL_WIDTH + length + 4:.0f}" y="{y + 9}" font-size="10">{value:.2f}</text>')
            y += _BAR
        y += _GAP
    even = _LABEL_WIDTH + _UNIT_WIDTH
    parts.append(f'<path d="M{even} {_TOP - 6}V{y}" stroke="#555" stroke-dasharray="3"/>')
    parts.append(f'<text x="{even}" y="{_TOP - 10}" text-anchor="middle">onnxruntime-qnn = 1</text>')
    width = _LABEL_WIDTH + _UNIT_WIDTH * max(1.5, *(v for values in ratios.values() for v in values.values())) + 40
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{y}" font-family="sans-serif"'
    return "\n".join([f'{head} font-size="13"><rect width="100%" height="100%" fill="#fff"/>', *parts, "</svg>\n"])
