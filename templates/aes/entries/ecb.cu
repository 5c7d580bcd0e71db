#include "ecb.cuh"
// The policy comes last.
#include "knobs.cuh"
