#include "batch.cuh"
// The policy comes last.
#include "knobs.cuh"
