"""Speed, memory and accuracy beside other tools. Run one as `python -m benchmarks.NAME`."""
