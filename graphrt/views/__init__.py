"""Ways to look inside: at ops, plans, and the values that two runs give."""
