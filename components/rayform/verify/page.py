"""The report as one HTML file, with a picture of the nodes and of the pairs that were tested."""

import math
from collections.abc import Iterator
from html import escape
from itertools import groupby

from rayform.findings import printable
from rayform.verify.report import Check, Figure, NodeResult, Report

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100% }
td, th { text-align: left; vertical-align: top; padding: .25rem .6rem; border-bottom: 1px solid #ddd }
td { white-space: pre-wrap; overflow-wrap: break-word }
.pass { color: #1a7f5a } .warn { color: #a85f00 } .fail { color: #c4162a; font-weight: 600 }
.skipped { color: #777 }
svg { display: block; max-width: 46rem; margin: auto }
circle, text { fill: currentColor } text { font-size: 13px; dominant-baseline: middle }
line { stroke: currentColor; stroke-opacity: .35 }
line.fail { stroke-opacity: .8; stroke-width: 2.5; stroke-dasharray: 7 4 }
"""
_RADIUS = 150
# In a larger group, only the nodes at fault get a label.
_MOST_LABELLED = 32


def _text(value: str) -> str:
    return escape(printable(value))


def _figure(figure: Figure) -> str:
    return f"{figure.part}: {figure.value:.3g} {figure.unit} (median {figure.median:.3g})"


def _picture(check: Check, nodes: list[NodeResult]) -> Iterator[str]:
    """Draws the nodes on a circle, and each pair as a chord."""
    angles = {node.id: 2 * math.pi * index / len(nodes) for index, node in enumerate(nodes)}

    def place(node_id: str, x: str, y: str, radius: float = _RADIUS) -> str:
        return (
            f'{x}="{radius * math.sin(angles[node_id]):.1f}" {y}="{-radius * math.cos(angles[node_id]):.1f}"'
        )

    yield '<svg viewBox="-400 -190 800 380" role="img" aria-label="The nodes and the tested pairs">'
    for pair in sorted(check.pairs, key=lambda pair: pair.is_slow):
        if pair.nodes[0] in angles:
            ends = f"{place(pair.nodes[0], 'x1', 'y1')} {place(pair.nodes[1], 'x2', 'y2')}"
            title = f"<title>round {pair.round}: {pair.bandwidth / 1e9:.3g} GB/s</title>"
            yield f'<line class="{"fail" if pair.is_slow else "skipped"}" {ends}>{title}</line>'
    for node in sorted(nodes, key=lambda node: node.outcome in ("warn", "fail")):
        is_named = node.outcome in ("warn", "fail")
        size = max(1, min(7, 2.5 * _RADIUS / len(nodes))) + 4 * is_named
        title = f"<title>{_text(node.machine)}</title>"
        yield f'<circle class="{node.outcome}" r="{size:.1f}" {place(node.id, "cx", "cy")}>{title}</circle>'
        if is_named or len(nodes) <= _MOST_LABELLED:
            side = "start" if angles[node.id] < math.pi else "end"
            label = f'text-anchor="{side}" {place(node.id, "x", "y", _RADIUS + 20)}'
            yield f'<text class="{node.outcome}" {label}>{_text(node.kubernetes_node or node.host)}</text>'
    yield "</svg>"


def _nodes(check: Check) -> Iterator[str]:
    for group, members in groupby(sorted(check.nodes, key=lambda n: (n.group, n.host)), lambda n: n.group):
        nodes = list(members)
        yield f"<h3>{_text(check.name)}: group {_text(group)}</h3>"
        if check.pairs:
            yield from _picture(check, nodes)
            yield "<p>Each line is a pair that was tested. A dashed red line was slow or did not finish.</p>"
        yield "<table><tr><th>machine<th>outcome<th>seen"
        for node in sorted(nodes, key=lambda node: (node.outcome != "fail", node.outcome != "warn")):
            seen = "\n".join(filter(None, (node.seen, *map(_figure, node.figures))))
            yield f'<tr><td>{_text(node.machine)}<td class="{node.outcome}">{node.outcome}<td>{_text(seen)}'
        yield "</table>"


def page(report: Report) -> str:
    """The page has no script, and loads nothing."""
    parts = ['<!doctype html><html lang="en"><meta charset="utf-8"><title>rayform verify</title>']
    parts += [f"<style>{_STYLE}</style>", f'<h1 class="{report.outcome}">{report.summary()}</h1>']
    for cluster, group in groupby(report.checks, lambda check: check.cluster):
        checks = list(group)
        parts += [f"<h2>Cluster {_text(cluster)}</h2>", "<table><tr><th>check<th>outcome<th>seen"]
        for check in checks:
            seen = _text(f"{check.seen}\nFix: {check.fix}" if check.fix else check.seen)
            parts.append(f'<tr><td>{_text(check.name)}<td class="{check.outcome}">{check.outcome}<td>{seen}')
        parts.append("</table>")
        for check in sorted(checks, key=lambda check: not check.named):
            parts += _nodes(check)
    return "\n".join(parts) + "\n"
