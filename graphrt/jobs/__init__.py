"""A detector over many pictures: running it here or on a cluster, writing the results, and scoring them."""
