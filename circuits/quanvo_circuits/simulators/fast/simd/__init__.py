"""What all kernels share: compiling, threads and SIMD lanes."""
