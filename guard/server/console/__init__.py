"""The web console: static pages, and the small API behind them."""

from guard.server.console.routes import Console

__all__ = ["Console"]
