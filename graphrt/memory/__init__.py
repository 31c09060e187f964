"""The memory manager: lifetimes and sizes in, offsets out. It knows no op."""
