// Finding the bytes that a launch overwrites, among `size` bytes of an array. replayer.py says how.

using u8 = unsigned char;
using u64 = unsigned long long;

enum Operation : unsigned { flip, tally, settle };

struct Tally {
  u64 right;  // Bytes that hold their right answer,
  u64 first;  // the first of them,
  u64 last;   // and the last.
  u64 wrong;  // Bytes that hold neither that nor what they held before the launch.
};

// It looks at every `step`th byte.
extern "C" __global__ void probe(Operation operation, u8* before, const u8* actual, const u8* expected, u64 size,
                                 unsigned step, unsigned bits, Tally* total) {
  Tally mine = {0, ~0ull, 0, 0};
  const u64 stride = u64(gridDim.x) * blockDim.x * step;
  for (u64 i = (u64(blockIdx.x) * blockDim.x + threadIdx.x) * step; i < size; i += stride) {
    if (operation == flip) {
      before[i] ^= bits;
    } else if (operation == settle) {
      before[i] = actual[i] == expected[i] ? ~expected[i] : expected[i];
    } else if (actual[i] == expected[i]) {
      if (mine.right++ == 0) mine.first = i;
      mine.last = i;
    } else {
      mine.wrong += actual[i] != before[i];
    }
  }
  if (mine.right) {
    atomicAdd(&total->right, mine.right);
    atomicMin(&total->first, mine.first);
    atomicMax(&total->last, mine.last);
  }
  if (mine.wrong) atomicAdd(&total->wrong, mine.wrong);
}
