"""What belongs to a run rather than to a plan: the caller's arrays, an arena, and functions bound to it."""
