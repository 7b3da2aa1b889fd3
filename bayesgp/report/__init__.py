"""One self-contained HTML page about a fit, for a reader who does not know the library."""
