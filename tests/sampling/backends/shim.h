// Just enough of CUDA to run the kernels on the host, one thread after another.
#include <math.h>
#include <string.h>

#include <string>
#include <type_traits>
#include <utility>

#define __global__
#define __device__

static struct { unsigned x; } blockIdx, blockDim, threadIdx;

template <typename T>
T atomicCAS(T* cell, T expected, T value) {
  const T old = *cell;
  if (old == expected) *cell = value;
  return old;
}

template <typename T>
T atomicMax(T* cell, T value) { return std::exchange(*cell, *cell > value ? *cell : value); }

template <typename To, typename From>
To same_bits(From value) {
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}

#define __float_as_int same_bits<int, float>
#define __longlong_as_double same_bits<double, long long>

// A parameter as NumPy spells its type: "i8" for a scalar, "*f4" for an array.
template <typename Parameter, typename T = std::remove_pointer_t<Parameter>>
std::string spelled() {
  const char kind = std::is_floating_point_v<T> ? 'f' : std::is_signed_v<T> ? 'i' : 'u';
  return (std::is_pointer_v<Parameter> ? " *" : " ") + (kind + std::to_string(sizeof(T)));
}

template <typename... Parameters>
std::string signature(void (*)(Parameters...)) { return (spelled<Parameters>() + ...); }

// Each argument is 8 bytes.
template <typename... Parameters, size_t... at>
void call(void (*kernel)(Parameters...), const long long* arguments, std::index_sequence<at...>) {
  kernel(same_bits<Parameters>(arguments[at])...);
}

// The threads run in a scrambled order, as a GPU promises none.
template <typename... Parameters>
void run(void (*kernel)(Parameters...), unsigned grid, unsigned block, const long long* arguments) {
  const unsigned long long threads = 1ULL * grid * block, prime = 2654435761;
  blockDim.x = block;
  for (unsigned long long turn = 1; turn <= threads; turn++) {
    const unsigned long long thread = turn * prime % threads;
    blockIdx.x = thread / block, threadIdx.x = thread % block;
    call(kernel, arguments, std::index_sequence_for<Parameters...>());
  }
}

#define EXPORT(kernel)                                                                    \
  extern "C" const char* signature_##kernel() {                                           \
    static const std::string text = signature(kernel);                                    \
    return text.c_str();                                                                  \
  }                                                                                       \
  extern "C" void run_##kernel(unsigned grid, unsigned block, const long long* arguments) { \
    run(kernel, grid, block, arguments);                                                  \
  }
