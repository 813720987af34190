"""The CUDA back end: kernels in C++, compiled by CuPy on first use."""
