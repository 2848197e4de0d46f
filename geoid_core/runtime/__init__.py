"""The cache, threads, devices, signals and progress."""
