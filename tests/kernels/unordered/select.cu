// Keeps the odd numbers, in whatever order the threads arrive.
enum Flaw { none, drops_one, repeats_one, counts_too_many, overruns };

__global__ void keep_odd(const unsigned* x, unsigned* kept, unsigned* count, int n) {
  const int i = n - 1 - int(blockIdx.x * blockDim.x + threadIdx.x);
  if (i < 0 || x[i] % 2 == 0 || (flaw == drops_one && i < 9)) return;
  kept[atomicAdd(count, 1u)] = flaw == repeats_one && i < 9 ? 1 : x[i];
  if (flaw == counts_too_many && i < 9) atomicAdd(count, 1u);
  if (flaw == overruns) kept[n] = 0;
}
