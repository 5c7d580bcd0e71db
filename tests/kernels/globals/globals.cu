// A kernel with no parameters. All that it reads and writes is in variables.
constexpr int kMostOrders = 64;

struct Order {
  float price;
  int units;
};

static __constant__ Order orders[kMostOrders];
static __device__ float costs[kMostOrders];
__constant__ int order_count;
__device__ int large_orders;

namespace shop {
__constant__ float markup;
__device__ int stock[kMostOrders];
}  // namespace shop

__global__ void sell() {
  const int i = blockIdx.x * THREADS + threadIdx.x;
  if (i >= order_count) return;
  costs[i] = orders[i].price * orders[i].units * shop::markup;
  shop::stock[i] -= orders[i].units;
  if (orders[i].units > 4) atomicAdd(&large_orders, 1);
}
