#include "search.cuh"
// The policy comes last.
#include "knobs.cuh"
