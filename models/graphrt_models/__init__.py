"""The zoo: detector entries and example graphs, each one YAML file, found by its name."""
