// out[i] = 3 * in[i] + 1, with a flaw to order. On the emulator, `speed` sets the time: 3 is the fastest.

enum Flaw {
  none,
  one_bit,
  skips_last,
  past_the_end,
  before_the_start,
  into_input,
  crash,
  hang,
  only_large,
  only_at_33,
  only_in_place,
  bad_code,
};

static_assert(flaw != bad_code, "this variant does not compile");

__device__ void stall() {
#ifdef __CUDA_ARCH__  // On a real GPU it must end by itself.
  for (const long long start = clock64(); clock64() - start < 8'000'000'000;) {
  }
#else
  for (volatile bool forever = true; forever;) {
#ifndef __CUDACC__
    emulator::rest();
#endif
  }
#endif
}

extern "C" __global__ void toy(unsigned* in, unsigned* out, unsigned long long size) {
  const unsigned long long i = blockIdx.x * 1ull * blockDim.x + threadIdx.x;
  if (i >= size) return;
  const bool last = i == size - 1;
#ifndef __CUDACC__
  if (last) emulator::spend(size * 100 * (speed == 3 ? 1 : 2 + speed));
#endif
  if (last && flaw == skips_last) return;
  const bool flip = flaw == one_bit || (flaw == only_large && size > 2000) || (flaw == only_at_33 && size == 33) ||
                    (flaw == only_in_place && in == out);
  out[i] = (3 * in[i] + 1) ^ (last && flip);
  if (last && flaw == past_the_end) out[size] = 0;
  if (last && flaw == before_the_start) out[-1] = 0;
  if (last && flaw == into_input) in[i] += 1;
  if (last && flaw == crash) *reinterpret_cast<volatile unsigned*>(size % 2 * 8 + 8) = 0;
  if (last && flaw == hang) stall();
}
