"""What the names in a program's C++ stand for, read without compiling it."""
