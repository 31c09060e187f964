"""Graph-to-graph passes, all built on `rewrite`, and what they need to know of nodes and constants."""
