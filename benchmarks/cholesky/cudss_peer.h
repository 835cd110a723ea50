#pragma once

#include "benchmarks/cholesky/systems.h"

namespace piazzi::benchmarks {

// cuDSS in its deterministic mode, with its own ordering or with this one of the blocks.
Times TimeCudss(internal::GpuBackend& gpu, const System& system,
                const std::vector<int32_t>* block_at);

}  // namespace piazzi::benchmarks
