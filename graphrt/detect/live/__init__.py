"""Sources that are no files: pipes, addresses and cameras."""
