"""@tuner.autotune: a kernel that is tuned where it is called."""
