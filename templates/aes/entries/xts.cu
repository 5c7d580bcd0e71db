#include "xts.cuh"
// The policy comes last.
#include "knobs.cuh"
