// What the kernels share: counters.py and logarithm.py for one number, and a binary search.
//
// program.py puts the constants and the types Id, Node, Edge, Rank and Score before this text.
// No kernel uses shared memory or waits for another thread, so a host can run them one by one.

typedef long long i64;
typedef unsigned long long u64;

#define KERNEL extern "C" __global__ void

// Every kernel takes its number of items first, and starts with this.
#define FOR_THREAD(item, items)                                \
  const i64 item = (i64)blockIdx.x * blockDim.x + threadIdx.x; \
  if (item >= (items)) return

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

// How many of the sorted values are at most limit.
__device__ inline i64 count_up_to(const i64* values, i64 size, i64 limit) {
  i64 low = 0;
  while (low < size) {
    const i64 middle = (low + size) / 2;
    if (values[middle] <= limit) low = middle + 1; else size = middle;
  }
  return low;
}

// The slot of the index that a slot counted without the excluded ones stands for.
__device__ inline i64 step_over(const i64* gaps, i64 num_gaps, i64 slot) {
  return slot + count_up_to(gaps, num_gaps, slot);
}
