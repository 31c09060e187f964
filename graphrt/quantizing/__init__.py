"""Makes an 8-bit model of a float one. `search.py` has the steps in their order, and docs/quantizing.md the method."""
