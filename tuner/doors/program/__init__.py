"""The door for a program as it is: watching its launches, and capturing one as a kernel."""
