"""A report as one HTML page that needs nothing else: no script, font, image or request."""

import base64
import hashlib
import html
from collections.abc import Iterator, Mapping
from importlib.resources import files

from guard.audit.report.model import OUTCOMES, Report, Row, Table, Verdict, cell
from guard.common.render import safe
from guard.common.wording import counted

_FEWEST_SLOTS = 12
_SHORT = 32
"""A cell of up to so many characters is not wrapped."""


def page_lines(report: Report) -> Iterator[str]:
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'"
    yield '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">'
    yield f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield f"<title>Sealguard audit report: {report.period()}</title>"
    yield f"<style>{style}</style>\n</head>\n<body>"
    yield f"<header><h1>Audit report</h1><p>{report.period()}</p></header>\n<main>"
    yield from _verdict(report.log)
    yield '<div class="totals">'
    totals = report.totals | {each.key: each.total for each in report.tables}
    for key, words in (OUTCOMES | {"no_result": "With no result"}).items():
        yield f'<div class="{key}"><b>{totals[key]:,}</b>{words}</div>'
    yield "</div>"
    yield from _timeline(report)
    for table in report.tables:
        yield from _table(table)
    yield "</main>\n<footer>Made by guard audit report. This page is not signed: to rely on it,"
    yield "make it yourself from the log and the public key.</footer>\n</body>\n</html>"


def _verdict(log: Verdict) -> Iterator[str]:
    yield '<section id="log" class="{}"><h2>{}</h2><p>{}</p><dl>'.format(
        log.status, *log.headline()
    )
    for name, value in log.particulars().items():
        yield f"<dt>{name}</dt><dd>{html.escape(value)}</dd>"
    yield "</dl>"
    if log.faults or log.notes:
        yield '<ul class="notes">'
        yield from (f'<li class="failed">Fault: {_text(each)}</li>' for each in log.faults)
        yield from (f"<li>Note: {_text(each)}.</li>" for each in log.notes)
        yield "</ul>"
    yield "</section>"


def _timeline(report: Report) -> Iterator[str]:
    bars, seconds = report.timeline, report.step_seconds
    yield f'<section id="timeline">{_head("Decisions over time", OUTCOMES if bars else {})}'
    if bars:
        most = max(sum(bar[key] for key in OUTCOMES) for bar in bars)
        size, unit = next(
            e for e in ((86400, "day"), (3600, "hour"), (60, "minute")) if e[0] <= seconds
        )
        span = counted(seconds // size, unit)
        about = f"A bar is {span}. The highest has {counted(most, 'decision')}."
        yield f'<p class="about">{about}</p><svg class="timeline" role="img" aria-label="{about}">'
        yield from (f'<line x2="100%" y1="{y}%" y2="{y}%"/>' for y in (4, 52, 100))
        slot = 100 / len(bars)
        width = 0.8 * min(slot, 100 / _FEWEST_SLOTS)
        for at, bar in enumerate(bars):
            said = ", ".join(f"{bar[key]:,} {words.lower()}" for key, words in OUTCOMES.items())
            yield f"<g><title>{cell(bar['start'])}: {said}</title>"
            x, y = (at + 0.5) * slot - width / 2, 100.0
            for key in filter(bar.get, OUTCOMES):
                y -= (height := 96 * bar[key] / most)
                yield _rect(key, x, y, width, height)
            yield "</g>"
        length = len("2000-01-01" if unit == "day" else "2000-01-01 00:00")
        ends = (f"<span>{cell(bar['start'])[:length]}</span>" for bar in (bars[0], *bars[1:][-1:]))
        yield f'</svg><div class="axis">{"".join(ends)}</div>'
    else:
        yield '<p class="about">None.</p>'
    yield from (f'<p class="about">{each}</p>' for each in report.asides())
    yield "</section>"


def _table(table: Table) -> Iterator[str]:
    bars = table.bars if table.rows else ()
    yield f'<section id="{table.key}">{_head(table.title, {e: table.columns[e] for e in bars})}'
    if about := table.about if table.rows else "None.":
        yield f'<p class="about">{about}</p>'
    if table.rows:
        kinds = {name: "number" * table.is_numeric(name) for name in table.columns}
        yield "<table><thead><tr>"
        yield from (
            f'<th class="{kinds[name]}">{said}</th>' for name, said in table.columns.items()
        )
        yield "<td></td>" * bool(bars) + "</tr></thead><tbody>"
        most = max(sum(row[name] or 0 for name in bars) for row in table.rows)
        for row in table.rows:
            cells = []
            for name, heading in table.columns.items():
                text = cell(row[name])
                classes = (
                    f"{kinds[name]}{' short' * (len(text) <= _SHORT)}{' zero' * (not row[name])}"
                )
                cells.append(
                    f'<td class="{classes}" data-name="{heading}">{html.escape(text)}</td>'
                )
            yield f"<tr>{''.join(cells)}{_bar(row, bars, most) if bars else ''}</tr>"
        yield "</tbody></table>"
    if table.left_out:
        yield f'<p class="about">{table.left_out}</p>'
    yield "</section>"


def _bar(row: Row, names: tuple[str, ...], most: float) -> str:
    """A row that has a `limit` is drawn against that, and any other against the longest."""
    whole, x = row.get("limit", most), 0.0
    shapes = [_rect("", 0, 0, 100, 100)] if row.get("limit") else []
    for name in filter(row.get, names if whole else ()):
        share = float(min(row[name] / whole, 2))
        shapes.append(_rect("deny" if share > 1 else name, x, 0, max(100 * share, 0.5), 100))
        x += 100 * share
    return f'<td class="bar"><svg aria-hidden="true">{"".join(shapes)}</svg></td>'


def _head(title: str, key: Mapping[str, str]) -> str:
    swatch = '<span><svg width="10" height="10" aria-hidden="true">{}</svg>{}</span>'
    swatches = " ".join(swatch.format(_rect(e, 0, 0, 100, 100), said) for e, said in key.items())
    return f'<div class="head"><h2>{title}</h2><div class="key">{swatches}</div></div>'


def _rect(tone: str, x: float, y: float, width: float, height: float) -> str:
    size = f'width="{width:.2f}%" height="{height:.2f}%"'
    return f'<rect class="{tone}" x="{x:.2f}%" y="{y:.2f}%" {size}/>'


def _text(text: str) -> str:
    return html.escape(safe(text))
