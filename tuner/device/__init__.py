"""The only code that touches the driver and NVML: launching, checking and timing in a worker process."""
