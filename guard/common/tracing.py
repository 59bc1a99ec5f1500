"""Places a decision in its caller's trace: W3C `traceparent`, and OpenTelemetry's spans.

Spans are made only if the application has imported OpenTelemetry, as it must to collect them.
Without it, the caller's `traceparent` is still logged and passed on.
"""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from opentelemetry.trace import Span

_API = "opentelemetry.trace"
# A later version may add fields, and version ff is forbidden. Neither id may be all zeros.
_TRACEPARENT = re.compile(
    r"(?!ff|00.{54})[0-9a-f]{2}-((?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(?:-.*)?"
)


class Trace(NamedTuple):
    """One piece of work in a trace."""

    traceparent: str
    """What to send to the services that it calls."""
    span: "Span | None" = None

    @property
    def id(self) -> str:
        return self.traceparent[3:35]

    def end(self, attributes: Mapping[str, str | bool], failure: str | None = None) -> None:
        """An exception's text could hold a secret, so `failure` is only its code or type."""
        if self.span:
            from opentelemetry.trace import StatusCode

            self.span.set_attributes(attributes)
            if failure:
                self.span.set_attribute("error.type", failure)
                self.span.set_status(StatusCode.ERROR)
            self.span.end()

    @contextmanager
    def asking(self, route: str) -> Iterator[str]:
        """A span for one request to an evidence route. It gives the `traceparent` to send."""
        child = self.span and start_trace("sealguard.route", self.traceparent, self.span)
        if not (child and child.span):
            yield self.traceparent
            return
        from opentelemetry.trace import use_span

        failure = None
        try:
            # As the current span, it is the parent of those of an instrumented driver.
            with use_span(child.span, record_exception=False, set_status_on_exception=False):
                yield child.traceparent
        except BaseException as error:
            failure = type(error).__name__
            raise
        finally:
            child.end({"sealguard.route": route}, failure)


def traceparent_in(sent: object) -> str | None:
    """As version 00. A malformed one is ignored, as the standard asks."""
    parts = _TRACEPARENT.fullmatch(sent.strip()) if type(sent) is str else None
    return f"00-{parts[1]}" if parts else None


def start_trace(name: str, traceparent: object, parent: "Span | None" = None) -> Trace | None:
    """None if nobody is tracing."""
    given = None if traceparent is None else traceparent_in(traceparent)
    if _API not in sys.modules:
        return Trace(given) if given else None
    from opentelemetry import trace

    provider = trace.get_tracer_provider()
    if isinstance(provider, (trace.ProxyTracerProvider, trace.NoOpTracerProvider)):
        return Trace(given) if given else None
    if given and not parent:
        trace_id, span_id, flags = (int(each, 16) for each in given.split("-")[1:])
        remote = trace.SpanContext(trace_id, span_id, True, trace.TraceFlags(flags))
        parent = trace.NonRecordingSpan(remote)
    context = trace.set_span_in_context(parent) if parent else None
    span = provider.get_tracer("sealguard").start_span(name, context)
    if not (own := span.get_span_context()).is_valid:  # The SDK is switched off.
        return Trace(given) if given else None
    return Trace(f"00-{own.trace_id:032x}-{own.span_id:016x}-{own.trace_flags:02x}", span)
