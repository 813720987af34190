// Just enough of CUDA to run the kernels on the host. Blocks run one after another, and a block's
// threads are coroutines that take turns. Both go in a scrambled order, as a GPU promises none.
#include <math.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <type_traits>
#include <utility>

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)
#define __popc __builtin_popcount
#define __ffs __builtin_ffs

static struct { unsigned x; } gridDim, blockIdx, threadIdx;

template <typename To, typename From>
To same_bits(From value) {
  To result = {};
  memcpy(&result, &value, sizeof value < sizeof result ? sizeof value : sizeof result);
  return result;
}

#define __float_as_int same_bits<int, float>
#define __longlong_as_double same_bits<double, long long>

template <typename T>
T atomicCAS(T* cell, T expected, T value) {
  const T old = *cell;
  if (old == expected) *cell = value;
  return old;
}

template <typename T>
void atomicMin(T* cell, T value) {
  if (value < *cell) *cell = value;
}

// Threads

enum State { READY, AT_WARP, AT_BLOCK, DONE };
constexpr unsigned THREADS = 256, PRIME = 2654435761;

static struct Thread {
  jmp_buf place;
  State state;
  long long offered, seen[32];
  char stack[1 << 15];
} threads[THREADS];
static jmp_buf scheduler;
static void (*body)(void**);
static void** arguments;

static void stand(State state) {
  threads[threadIdx.x].state = state;
  if (!_setjmp(threads[threadIdx.x].place)) _longjmp(scheduler, 1);
}

static void work() {
  for (;;) stand(DONE), body(arguments);
}

static void __attribute__((noinline)) resume(unsigned thread) {
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) _longjmp(threads[thread].place, 1);
}

static void __attribute__((noinline)) start(unsigned thread) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {threads[thread].stack, 0, sizeof threads[thread].stack};
  makecontext(&context, work, 0);
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) setcontext(&context);
}

// Return where all of these threads stand. On a GPU, standing apart would hang or mix up values.
static State state_of(const Thread* first, unsigned count) {
  for (unsigned other = 1; other < count; other++)
    if (first[other].state != first->state) fputs("Threads have diverged.\n", stderr), abort();
  return first->state;
}

static void run_warp(unsigned first) {
  do {
    for (unsigned turn = 1; turn <= 32; turn++) resume(first + turn * PRIME % 32);
    for (unsigned lane = 0; lane < 32; lane++) threads[first].seen[lane] = threads[first + lane].offered;
  } while (state_of(threads + first, 32) == AT_WARP);
}

static void run(void (*kernel)(void**), unsigned grid, void** given) {
  for (unsigned thread = 0; !body && thread < THREADS; thread++) start(thread);
  body = kernel, arguments = given, gridDim.x = grid;
  for (unsigned long long turn = 1; turn <= grid; turn++) {
    blockIdx.x = turn * PRIME % grid;
    do {
      for (unsigned warp = 1; warp <= THREADS / 32; warp++) run_warp(warp * 5 % (THREADS / 32) * 32);
    } while (state_of(threads, THREADS) == AT_BLOCK);
  }
}

static void __syncthreads() { stand(AT_BLOCK); }

// Return what each lane of the warp has offered.
static const long long* exchange(long long value) {
  threads[threadIdx.x].offered = value;
  stand(AT_WARP);
  return threads[threadIdx.x / 32 * 32].seen;
}

template <typename T>
T __shfl_sync(unsigned, T value, int lane) {
  return same_bits<T>(exchange(same_bits<long long>(value))[lane % 32]);
}

template <typename T>
T __shfl_up_sync(unsigned every, T value, unsigned distance) {
  const unsigned lane = threadIdx.x % 32;
  return __shfl_sync(every, value, lane < distance ? lane : lane - distance);
}

static unsigned __ballot_sync(unsigned, bool vote) {
  const long long* votes = exchange(vote);
  unsigned ballot = 0;
  for (int lane = 0; lane < 32; lane++) ballot |= (unsigned)votes[lane] << lane;
  return ballot;
}

// Launches. As for CUDA, the arguments come as a list of their addresses.

template <typename... Parameters, size_t... at>
void call(void (*kernel)(Parameters...), void** given, std::index_sequence<at...>) {
  kernel(*(Parameters*)given[at]...);
}

template <typename... Parameters>
void call(void (*kernel)(Parameters...), void** given) {
  call(kernel, given, std::index_sequence_for<Parameters...>());
}

// A parameter as NumPy spells its type: "i8" for a number, "*f4" for an array, "V48" for a struct.
template <typename Parameter, typename T = std::remove_const_t<std::remove_pointer_t<Parameter>>>
int spell(char* text) {
  const char whole = std::is_same_v<T, bool> ? 'b' : std::is_signed_v<T> ? 'i' : 'u';
  const char kind = std::is_class_v<T> ? 'V' : std::is_floating_point_v<T> ? 'f' : whole;
  return sprintf(text, " %s%c%zu", std::is_pointer_v<Parameter> ? "*" : "", kind, sizeof(T));
}

template <typename... Parameters>
const char* signature(void (*)(Parameters...)) {
  static char text[256];
  char* end = text;
  ((end += spell<Parameters>(end)), ...);
  return text;
}

#define EXPORT(kernel)                                                    \
  extern "C" const char* signature_##kernel() { return signature(kernel); } \
  extern "C" void run_##kernel(unsigned grid, void** given) {             \
    run([](void** each) { call(kernel, each); }, grid, given);            \
  }
