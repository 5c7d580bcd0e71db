#include "single.cuh"
// The policy comes last.
#include "knobs.cuh"
