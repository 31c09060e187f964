"""Networks written in Python, which a graph file names as `network: {builder: ...}`.

Each module has `build(weights, config)`, which returns the graph, and `labels(config)`.
"""
