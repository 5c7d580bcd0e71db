#include "cbc.cuh"
// The policy comes last.
#include "knobs.cuh"
