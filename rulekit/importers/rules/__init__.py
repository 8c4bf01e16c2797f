"""Rules that people or other tools wrote, as programs. Each reader gives formulas."""
