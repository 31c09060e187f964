"""The `codes` detector in torch, and the pictures that it is trained on."""
