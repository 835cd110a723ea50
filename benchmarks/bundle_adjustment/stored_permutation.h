// The alternative that the CRS update is measured against.
#pragma once

#include <cstdint>

namespace benchmarks {

// target[i] = source[positions[i]], on a CUDA stream, for values of 4 or 8 bytes.
void Permute(void* stream, int value_bytes, int64_t count, const uint32_t* positions,
             const void* source, void* target);

}  // namespace benchmarks
