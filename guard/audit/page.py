"""A decision as one HTML page that needs nothing else: no script, font, image or request."""

import base64
import hashlib
import html
from collections.abc import Iterator, Sequence

from guard.audit.story import Story, in_a_line, when
from guard.common.render import Step, safe, step_note, step_values

_STYLE = """
:root { color-scheme: light dark; --faint: light-dark(#59636e, #9ba5b0);
  --rule: light-dark(#d1d9e0, #3d444d); --allow: light-dark(#116329, #56d364);
  --step_up: light-dark(#8a5a00, #e3b341); --deny: light-dark(#b3202c, #ff7b72); }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.6rem; } h2 { font-size: 1.1rem; margin-top: 2rem; }
.allow { color: var(--allow); } .step_up { color: var(--step_up); } .deny { color: var(--deny); }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .15rem 1.5rem; }
dd { margin: 0; } dt, small, footer { color: var(--faint); }
dd, code { font: 13px/1.7 ui-monospace, monospace; white-space: pre-wrap; }
code { display: block; } small { margin-left: .5rem; }
.proof, .proof ul { list-style: none; padding: 0; }
.proof ul { margin-left: .3rem; padding-left: 1.1rem; border-left: 1px solid var(--rule); }
.proof li { margin: .25rem 0; } summary { cursor: pointer; }
:target { outline: 2px solid var(--step_up); }
.fault { border: 2px solid var(--deny); padding: .5rem 1rem; }
footer { margin-top: 2rem; border-top: 1px solid var(--rule); padding-top: .5rem; }
"""
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_CONTENT_POLICY = f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'"
_DEEPEST = 16


def page_lines(story: Story) -> Iterator[str]:
    record, is_decision = story.entry.record, story.entry.kind == "decision"
    yield '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">'
    yield f'<meta http-equiv="Content-Security-Policy" content="{_CONTENT_POLICY}">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield f"<title>{_text(story.headline())} · Sealguard record {story.entry.seq}</title>"
    yield f"<style>{_STYLE}</style>\n</head>\n<body>"
    for fault in story.faults:
        yield f'<p class="fault deny" role="alert">{_text(str(fault))}</p>'
    colour = record["answer"]["decision"] if is_decision else ""
    yield f'<h1 class="{_text(colour)}">{_text(story.headline())}</h1>\n<dl>'
    for name, value in story.particulars().items():
        yield f"<dt>{_text(name)}</dt><dd>{_text(value)}</dd>"
    yield "</dl>"
    if is_decision:
        if findings := record["answer"]["findings"]:
            yield "<h2>Findings</h2>\n<ul>"
            for each in findings:
                yield f"<li>{_text(each['message'])}<small>{_text(each['code'])}</small></li>"
            yield "</ul>"
        yield '<h2>Proof</h2>\n<ul class="proof">'
        yield from _proof(record["proof"])
        yield "</ul>"
    if story.related:
        yield "<h2>Also on this call</h2>\n<ul>"
        for entry in story.related:
            place = f"seq {entry.seq}, {when(entry)} UTC"
            yield f"<li>{_text(in_a_line(entry))}<small>{place}</small></li>"
        yield "</ul>"
    yield "<footer>This page shows a record. To check the log, run guard audit verify.</footer>"
    yield "</body>\n</html>"


def _proof(proof: Sequence[Step]) -> Iterator[str]:
    """A shared step is opened once, and a long chain goes on in a tree of its own below."""
    steps, opened, roots = {step["id"]: step for step in proof}, set[int](), [proof[-1]]

    def item(step: Step, depth: int) -> Iterator[str]:
        id = step["id"]
        is_cut = depth == _DEEPEST and bool(step["uses"]) and id not in opened
        if is_cut or (depth and id in opened):
            roots.extend([step] * is_cut)
            opened.add(id)
            yield f'<li><a href="#step-{id:d}">{_text(step["statement"])}</a></li>'
            return
        opened.add(id)
        if not step["uses"]:
            yield f'<li id="step-{id:d}">{_said(step)}</li>'
            return
        yield f'<li><details open><summary id="step-{id:d}">{_said(step)}</summary><ul>'
        for used in step["uses"]:
            yield from item(steps[used], depth + 1)
        yield "</ul></details></li>"

    for root in roots:
        yield from item(root, 0)


def _said(step: Step) -> str:
    note = step_note(step) or step["kind"]
    values = (f"<code>{_text(each)}</code>" for each in step_values(step))
    return f"{_text(step['statement'])}<small>{_text(note)}</small>{''.join(values)}"


def _text(text: str) -> str:
    return html.escape(safe(text))
