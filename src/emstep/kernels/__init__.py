"""What compiled code shares: the one JIT wrapper, explicit SIMD lanes and the tile layout."""
