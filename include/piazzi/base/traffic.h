// What the ranks of a distributed solve have sent each other.
#pragma once

#include <cstdint>

namespace piazzi {

// One rank's part in the exchanges among ranks.
struct Traffic {
  int64_t all_reduces = 0, reduced_bytes = 0;
  int64_t exchanges = 0, sent_bytes = 0;  // Between pairs of ranks.
  int64_t nccl_calls = 0;                 // Those of both kinds that went from GPU to GPU.
  double seconds = 0;                     // With the wait for slower ranks.
};

}  // namespace piazzi
