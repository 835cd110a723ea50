// Runs the static initialisers of code that was compiled for AVX2 or AVX-512, if the processor can.
// The build gathers them in two sections, whose ends the linker names, and compiles this header as
// portable code into each program and library that has any.
#pragma once

#include "piazzi/base/internal/isa.h"

#pragma GCC visibility push(hidden)

namespace piazzi::internal {

using Initializer = void (*)();

// NOLINTBEGIN: the linker chooses these names.
extern "C" {
[[gnu::weak]] extern const Initializer __start_piazzi_avx2_initializers[];
[[gnu::weak]] extern const Initializer __stop_piazzi_avx2_initializers[];
[[gnu::weak]] extern const Initializer __start_piazzi_avx512_initializers[];
[[gnu::weak]] extern const Initializer __stop_piazzi_avx512_initializers[];
}
// NOLINTEND

inline const bool kWideCodeInitialized = [] {
  const auto run = [](Isa isa, const Initializer* next, const Initializer* end) {
    for (; BestIsa() >= isa && next != end; ++next) (*next)();
  };
  run(Isa::kAvx2, __start_piazzi_avx2_initializers, __stop_piazzi_avx2_initializers);
  run(Isa::kAvx512, __start_piazzi_avx512_initializers, __stop_piazzi_avx512_initializers);
  return true;
}();

}  // namespace piazzi::internal

#pragma GCC visibility pop
