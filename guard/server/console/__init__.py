"""The web console: static pages, and the small API behind them."""
