"""Speed and memory, beside the fastest peer in the same run. See docs/performance.md."""
