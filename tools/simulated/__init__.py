"""The parts of `check_opencl.py` that run on Oclgrind's simulated device."""
