"""Speed, measured side by side with baselines. Run `python -m benchmarks`; docs/speed.md has the method."""
