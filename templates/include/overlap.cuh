// For a launch with `starts_early`, which CUDA calls a programmatic dependent launch. Its blocks may start while
// the launch before it still runs. Before sm_90 launches do not overlap, and these functions do nothing.
#pragma once

namespace gpu {

// In the earlier kernel. Once every block has called it, the next launch may start.
__device__ __forceinline__ void let_next_launch_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// In the later kernel. It returns when the earlier one has ended and its writes can be seen. Read those through
// pointers that are not __restrict__, or the compiler may move the loads above the wait.
__device__ __forceinline__ void wait_for_earlier_launch() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

}  // namespace gpu
