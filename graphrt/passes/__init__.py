"""Graph-to-graph passes, all built on `rewrite`."""
