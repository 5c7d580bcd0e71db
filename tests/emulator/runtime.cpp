// Each CUDA thread is a fiber. It runs until a barrier, a shuffle or its end, and then the next one does.
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "cuda_streams.cpp"  // So that this one file is all that a program must be linked with.
#include "device.hpp"
#include "tensor_maps.cpp"

dim3 threadIdx, blockIdx, blockDim, gridDim;
uint8_t* emulator::shared_memory;

namespace {

constexpr unsigned kMaxThreads = 1024, kWarp = 32;
constexpr size_t kStack = 64 << 10, kMaxShared = 256 << 10;

enum class State { runnable, at_barrier, at_shuffle, done };

using Place = void* [5];  // For __builtin_setjmp, which costs a fraction of the C library's.

struct Fiber {
  Place place;
  bool started;
};

struct Thread {
  Fiber* fiber;
  dim3 index;
  State state;
  uint32_t offered, received;
  unsigned source_lane;
};

Fiber fibers[kMaxThreads];
Thread threads[kMaxThreads];
Thread* current;
Thread* last_in_a_row;  // Before this one, a thread that ends hands its fiber to the next.
Fiber* running;
Place scheduler;
const emulator::Kernel* kernel;
void** parameters;
uint64_t elapsed;
uint8_t left_in_shared;  // The first byte, as the last launch with dynamic shared memory left it.

[[gnu::noinline]] void jump(Place place) { __builtin_longjmp(place, 1); }

void yield(State state) {
  current->state = state;
  if (!__builtin_setjmp(running->place)) jump(scheduler);
}

void fiber_main() {
  for (;;) {
    kernel->call(kernel->function, parameters);
    if (current < last_in_a_row) {
      threadIdx = (++current)->index;
    } else {
      yield(State::done);
    }
  }
}

uint8_t* map(size_t bytes) {
  return static_cast<uint8_t*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

// swapcontext makes a system call, so contexts only start fibers and jumps switch them.
void resume(unsigned thread) {
  current = &threads[thread];
  running = current->fiber;
  threadIdx = current->index;
  if (__builtin_setjmp(scheduler)) return;
  if (running->started) jump(running->place);
  running->started = true;
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = map(kStack);
  context.uc_stack.ss_size = kStack - thread % 64 * 64;  // Or the tops of all stacks share a few sets of the cache.
  makecontext(&context, fiber_main, 0);
  setcontext(&context);
}

// Runs one warp up to the block's next barrier.
void run_warp(unsigned first, unsigned end) {
  for (;;) {
    unsigned shuffling = 0;
    for (unsigned thread = first; thread < end; ++thread) {
      if (threads[thread].state == State::runnable) resume(thread);
      shuffling += threads[thread].state == State::at_shuffle;
    }
    if (shuffling == 0) return;
    if (shuffling != end - first) {
      fputs("a full-warp shuffle that not every lane reached\n", stderr);
      abort();
    }
    for (unsigned thread = first; thread < end; ++thread) {
      threads[thread].received = threads[first + threads[thread].source_lane].offered;
      threads[thread].state = State::runnable;
    }
  }
}

void run_in_turns(unsigned count) {
  for (bool waiting = true; waiting;) {
    for (unsigned first = 0; first < count; first += kWarp)
      run_warp(first, first + kWarp < count ? first + kWarp : count);
    waiting = false;
    for (unsigned thread = 0; thread < count; ++thread) {
      if (threads[thread].state == State::at_barrier) threads[thread].state = State::runnable, waiting = true;
    }
  }
}

// Most blocks have no barrier or shuffle, so the threads run in a row on one fiber until one of them waits.
void run_block(unsigned count) {
  last_in_a_row = &threads[count - 1];
  resume(0);
  last_in_a_row = threads;
  if (current->state == State::done) return;
  Thread* const waiting = current;
  for (Thread* thread = threads; thread < threads + count; ++thread) {
    if (thread != waiting) thread->state = thread < waiting ? State::done : State::runnable;
  }
  std::swap(threads->fiber, waiting->fiber);
  run_in_turns(count);
  std::swap(threads->fiber, waiting->fiber);  // A trace holds addresses on the stack, so each block must start alike.
}

unsigned number_threads() {
  unsigned count = 0;
  for (unsigned z = 0; z < blockDim.z; ++z)
    for (unsigned y = 0; y < blockDim.y; ++y)
      for (unsigned x = 0; x < blockDim.x; ++x, ++count) {
        threads[count].index = {x, y, z};
        threads[count].fiber = &fibers[count];
      }
  return count;
}

// Dynamic shared memory ends at memory that cannot be touched, so a kernel that needs more than it asked for crashes.
uint8_t* end_of_shared() {
  static uint8_t* const end = map(2 * kMaxShared) + kMaxShared;
  static const int protection = mprotect(end, kMaxShared, PROT_NONE);
  return protection == 0 ? end : nullptr;
}

}  // namespace

void __syncthreads() { yield(State::at_barrier); }

void emulator::spend(uint64_t nanoseconds) { elapsed += nanoseconds; }

void emulator::rest() { usleep(10'000); }

uint32_t emulator::shuffle(uint32_t value, unsigned source_lane) {
  current->offered = value;
  current->source_lane = source_lane;
  yield(State::at_shuffle);
  return current->received;
}

uint64_t emulator_launch(const emulator::Kernel* launched, const dim3* grid, const dim3* block, size_t shared_bytes,
                         void** values) {
  kernel = launched, parameters = values, gridDim = *grid, blockDim = *block, elapsed = 1000;
  shared_bytes = (shared_bytes + 15) / 16 * 16;
  uint8_t* const shared = emulator::shared_memory = end_of_shared() - shared_bytes;
  const unsigned count = number_threads();
  for (uint64_t i = 0; i < uint64_t(grid->x) * grid->y * grid->z; ++i, elapsed += count) {
    blockIdx = {unsigned(i % grid->x), unsigned(i / grid->x % grid->y), unsigned(i / grid->x / grid->y)};
    memset(shared, 0xcd, shared_bytes);  // Nothing is left over from the block before.
    run_block(count);
    if (shared_bytes != 0) left_in_shared = shared[0];
  }
  return elapsed;
}

// compiler.py makes a module's __shared__ variables its thread-local ones, and `anchor` is among those. As on a GPU,
// they start from what an earlier launch left.
extern "C" void emulator_inherit_shared(uint8_t* anchor) {
  const auto fill = [](dl_phdr_info* module, size_t, void* inside) {
    uint8_t* const start = static_cast<uint8_t*>(module->dlpi_tls_data);
    for (int i = 0; start && i < module->dlpi_phnum; ++i) {
      const size_t size = module->dlpi_phdr[i].p_memsz;
      if (module->dlpi_phdr[i].p_type == PT_TLS && start <= inside && inside < start + size) {
        memset(start, left_in_shared, size);
        return 1;
      }
    }
    return 0;
  };
  dl_iterate_phdr(fill, anchor);
}
