// What the kernels share: loops, randomness.py and logarithm.py for one number, and running sums.
//
// program.py puts the constants and the types Id, Node, Edge, Rank and Score before this text.
// Every size is read from the device's memory, so a launch is the same for every batch.

typedef long long i64;
typedef unsigned long long u64;

#define KERNEL extern "C" __global__ void __launch_bounds__(BLOCK)
#define EVERY_LANE 0xffffffffu
#define LANE ((int)threadIdx.x % 32)

// A loop whose items are dealt out to teams of so many threads. Any grid covers all of them.
#define FOR_TEAMS(team, item, items)                                               \
  for (i64 item = ((i64)blockIdx.x * BLOCK + threadIdx.x) / team, end = (items); \
       item < end; item += (i64)gridDim.x * BLOCK / team)
#define FOR_THREADS(item, items) FOR_TEAMS(1, item, items)
#define FOR_WARPS(item, items) FOR_TEAMS(32, item, items)

__device__ inline u64 fold(u64 key, i64 counter) {
  key += ((u64)counter + 1) * GOLDEN;
  key = (key ^ key >> 30) * FIRST_MULTIPLIER;
  key = (key ^ key >> 27) * SECOND_MULTIPLIER;
  return key ^ key >> 31;
}

// row_key is fold(key, row).
__device__ inline double uniform(u64 row_key, i64 slot) {
  return ((double)(fold(row_key, slot) >> 12) + 0.5) * 0x1p-52;
}

__device__ inline i64 below(i64 bound, u64 row_key, i64 slot) {
  return (i64)(uniform(row_key, slot) * (double)bound);
}

// Compiled with --fmad=false, so each operation is rounded on its own.
__device__ inline double plain_log(double x) {
  int exponent;
  double mantissa = frexp(x, &exponent);
  if (mantissa < SQRT_HALF) mantissa *= 2.0, exponent -= 1;
  const double s = (mantissa - 1.0) / (mantissa + 1.0), square = s * s;
  const double coefficients[] = {COEFFICIENTS};
  double series = 0.0;
  for (double coefficient : coefficients) series = series * square + coefficient;
  return exponent * LN2 + 2.0 * s * series;
}

// The first of 0..size-1 for which holds is false. It holds for all before that, and none after.
template <typename Test>
__device__ inline i64 bisect(i64 size, Test holds) {
  i64 low = 0;
  while (low < size) {
    const i64 middle = (low + size) / 2;
    if (holds(middle)) low = middle + 1; else size = middle;
  }
  return low;
}

// The sum over this lane and the lower ones.
__device__ inline i64 warp_sum_through(i64 value) {
  for (int distance = 1; distance < 32; distance *= 2) {
    const i64 lower = __shfl_up_sync(EVERY_LANE, value, distance);
    if (LANE >= distance) value += lower;
  }
  return value;
}

struct Sum {
  i64 through, total;
};

// The sum over this thread and the lower ones, and that over the whole block.
__device__ inline Sum block_sum(i64 value) {
  __shared__ i64 of_warp[BLOCK / 32];
  Sum sum = {warp_sum_through(value), 0};
  __syncthreads();  // an earlier call may still be reading
  if (LANE == 31) of_warp[threadIdx.x / 32] = sum.through;
  __syncthreads();
  for (unsigned warp = 0; warp < BLOCK / 32; warp++) {
    sum.total += of_warp[warp];
    if (warp < threadIdx.x / 32) sum.through += of_warp[warp];
  }
  return sum;
}

// A running sum takes two launches of one grid, so that no block waits for another. Each block
// has a share of the items. In the first launch it adds those up, into sums.
struct Share {
  i64 first, last;

  __device__ Share(i64 items) {
    const i64 each = (items / gridDim.x / BLOCK + 1) * BLOCK;
    first = blockIdx.x * each, last = first + each < items ? first + each : items;
  }

  template <typename Value>
  __device__ void add_up(i64* sums, Value value) const {
    i64 own = 0;
    for (i64 at = first + threadIdx.x; at < last; at += BLOCK) own += value(at);
    const i64 total = block_sum(own).total;
    if (!threadIdx.x) sums[blockIdx.x] = total;
  }

  // In the second, it hands each item the sum from start up to before it, and through it.
  template <typename Value, typename Use>
  __device__ void run_through(const i64* sums, i64 start, i64* total, Value value, Use use) const {
    i64 earlier = 0;
    for (unsigned block = threadIdx.x; block < blockIdx.x; block += BLOCK) earlier += sums[block];
    start += block_sum(earlier).total;
    for (i64 at = first + threadIdx.x; at - threadIdx.x < last; at += BLOCK) {
      const i64 own = at < last ? value(at) : 0;
      const Sum sum = block_sum(own);
      if (at < last) use(at, start + sum.through - own, start + sum.through);
      start += sum.total;
    }
    if (blockIdx.x == gridDim.x - 1 && !threadIdx.x) *total = start;
  }
};
