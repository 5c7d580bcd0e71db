// y = factor * (the first half of x) + (its second half), by way of scratch.
struct Span {
  const float* data;
  int length;
};

struct Job {
  float factor;
  Span first;
  float* staged;
};

__global__ void fold(Job job, const float* second, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= job.first.length) return;
  job.staged[i] = job.factor * job.first.data[i];
  y[i] = job.staged[i] + second[i];
}
