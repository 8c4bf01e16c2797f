"""One module for each library that reaches an engine. Each has a class `Driver`."""
