"""The backends and the op of graphrt's tutorial, docs/backends.md."""
