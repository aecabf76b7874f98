"""Draws the ratios in a results file of peers.py as an SVG bar chart."""

import json
from pathlib import Path
from typing import Any

import common

WIDTH, LABELS, BARS, TOP, ROW = 760, 290, 290, 66, 28


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{content}</text>'


def draw(results: dict[str, Any]) -> str:
    ratios = [ratio for ratio in results["ratios"] if ratio["peer"] != "serac"]
    unit, bottom = BARS / max([1, *(ratio["ratio"] for ratio in ratios)]), TOP + ROW * len(ratios)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 30}" '
        f'viewBox="0 0 {WIDTH} {bottom + 30}" font-family="sans-serif" font-size="13" fill="#1f2328">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(16, 26, "Serac's time as a share of the peer's (shorter is faster)", 'font-size="16" font-weight="bold"'),
        text(16, 46, f"{results['data']}, {results['cores']} cores", 'fill="#59636e"'),
    ]
    for row, ratio in enumerate(ratios):
        y, length = TOP + ROW * row, unit * ratio["ratio"]
        times = f"{ratio['seconds']:.2f} s / {ratio['peer_seconds']:.2f} s"
        parts += [
            text(16, y + 14, ratio["workload"]),
            text(LABELS - 10, y + 14, ratio["peer"], 'text-anchor="end" fill="#59636e"'),
            f'<rect x="{LABELS}" y="{y}" width="{unit:.1f}" height="19" fill="#e1e6eb"/>',
            f'<rect x="{LABELS}" y="{y}" width="{length:.1f}" height="19" fill="#2a78c2"/>',
            text(LABELS + BARS + 10, y + 14, f"{ratio['ratio']:.2f}", 'font-weight="bold"'),
            text(WIDTH - 16, y + 14, times, 'text-anchor="end" fill="#59636e"'),
        ]
    parts += [
        f'<path d="M{LABELS + unit:.1f} {TOP - 6}V{bottom}" stroke="#1f2328" stroke-dasharray="3 3"/>',
        text(LABELS + unit, bottom + 16, "the peer", 'text-anchor="middle" fill="#59636e"'),
        "</svg>\n",
    ]
    return "\n".join(parts)


def main() -> None:
    parser = common.argument_parser(__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("svg", type=Path)
    arguments = parser.parse_args()
    arguments.svg.write_text(draw(json.loads(arguments.results.read_text())))


if __name__ == "__main__":
    main()
