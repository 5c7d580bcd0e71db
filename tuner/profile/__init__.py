"""Why a variant is as fast as it is: counters, and what they mean."""
