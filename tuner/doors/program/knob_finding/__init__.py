"""The steps from a kernel's name to the numbers in its program that may be knobs."""
