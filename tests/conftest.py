import os

from hypothesis import HealthCheck, settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Seeded, and with no deadline because a first example may compile a kernel.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=120, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=3000)
settings.register_profile("half", settings.get_profile("seeded"), max_examples=60)
settings.register_profile("short", settings.get_profile("seeded"), max_examples=12)
settings.load_profile("seeded")
