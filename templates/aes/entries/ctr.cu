#include "ctr.cuh"
// The policy comes last.
#include "knobs.cuh"
