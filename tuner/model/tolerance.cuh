// Whether a float is right. An infinity passes only for the same infinity, and NaN only for NaN.
__host__ __device__ inline bool is_close(double got, double right, double rtol, double atol) {
  const double magnitude = right < 0 ? -right : right;
  const double gap = got < right ? right - got : got - right;
  const bool gap_is_finite = gap - gap == 0;
  return got == right || (gap_is_finite ? gap <= atol + rtol * magnitude : got != got && right != right);
}
