"""What all kernels share: threads, SIMD lanes and their functions."""
