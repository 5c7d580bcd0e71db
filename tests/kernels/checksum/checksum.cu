// Copies `in` if `sum` is the low byte of the sum of all bytes of `head` and `in`. Otherwise it gives zeros.

enum Flaw { none, trusting };

using Byte = unsigned char;

__global__ void checksum(const Byte* head, const Byte* in, const Byte* sum, Byte* out, bool* ok,
                         unsigned long long head_size, unsigned long long size) {
  Byte total = 0;
  for (unsigned long long i = 0; i < head_size; ++i) total += head[i];
  for (unsigned long long i = 0; i < size; ++i) total += in[i];
  *ok = flaw == trusting || total == *sum;
  for (unsigned long long i = 0; i < size; ++i) out[i] = *ok ? in[i] : 0;
}
