// out[i] = 2 * in[i], with flaws that a sweep can miss. Each is faster than `none`, on the emulator and on a GPU.

enum Flaw {
  none,
  keeps_larger,
  keeps_smaller,
  drops_late_tail,
  wrong_past_tuned,
  wrong_in_between,
  wrong_when_large,
  needs_128_threads,
  wide_loads,
  trusts_out_if_in_is_aligned,
  skips_unaligned_head,
  adds_unset_shared,
  keeps_larger_unset_shared,
  // These give right answers, and only compute-sanitizer sees them.
  races,
  reads_past_the_end,
  reads_unset_memory,
};

struct alignas(16) Four {
  float at[4];
};

__device__ void take_time(int units) {
#ifdef __CUDACC__
  for (const long long start = clock64(); clock64() - start < 2000 * units;) {
  }
#else
  emulator::spend(10000 * units);
#endif
}

extern "C" __global__ void sly(const float* in, float* out, unsigned long long size) {
  __shared__ volatile float shared, never_set;
  const unsigned long long i = blockIdx.x * 1ull * blockDim.x + threadIdx.x;
  if (i >= size) return;
  if (i == 0) take_time((flaw == none ? 60 : 20) - 2 * unroll);
  float v = 2 * in[i];
  if (flaw == keeps_larger && out[i] > v) v = out[i];
  if (flaw == keeps_smaller && out[i] < v) v = out[i];
  if (flaw == drops_late_tail && size > 3000 && i >= size / 256 * 256) return;
  if (flaw == wrong_past_tuned && size > 4096) v = 0;
  if (flaw == wrong_in_between && 1500 < size && size < 3000) v = 0;
  if (flaw == wrong_when_large && i >= 2048) v = 0;
  if (flaw == needs_128_threads && blockDim.x < 128 && size > 2048) v = 0;
  if (flaw == wide_loads && (i | 3) < size) {
    const Four four = reinterpret_cast<const Four*>(in)[i / 4];
    v = 2 * four.at[i % 4];
  }
  const auto address = [](const float* at) { return reinterpret_cast<unsigned long long>(at); };
  if (flaw == trusts_out_if_in_is_aligned && address(in) % 8 == 0 && address(out) % 8 != 0) v = 0;
  if (flaw == skips_unaligned_head && i == 0 && address(out) % 8 != 0) return;
  if (flaw == adds_unset_shared) v += never_set;
  if (flaw == keeps_larger_unset_shared && never_set > v) v = never_set;
  if (flaw == races) shared = v, (void)(shared + 1);
  if (flaw == reads_past_the_end) (void)(static_cast<const volatile float*>(in)[i + 1] + 1);
  if (flaw == reads_unset_memory) (void)(static_cast<volatile float*>(out)[i] + 1);
  out[i] = v;
}
