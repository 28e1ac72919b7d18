"""South African index prices: a pinned history, live prices from Yahoo, and imported files."""
