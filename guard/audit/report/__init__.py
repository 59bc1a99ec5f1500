"""What a log shows of a period: `tally` counts it, and `text` and `page` lay it out."""
