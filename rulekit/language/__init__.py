"""The rule language: Program, parser, printer and validator."""
