"""The conformance kit for any backend. `graphrt backends --check NAME` runs the same checks as `BackendSuite`."""

from graphrt.testing.samples import Sample
from graphrt.testing.suite import BackendSuite, Outcome, check_backend

__all__ = ["BackendSuite", "Outcome", "Sample", "check_backend"]
