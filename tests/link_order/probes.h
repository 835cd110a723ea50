// Inline code that tells for which instruction set it was compiled.
#pragma once

#include <memory>

#include "piazzi/base/internal/isa.h"

using Isa = piazzi::internal::Isa;

#if defined(__AVX512F__)
constexpr Isa kCompiledFor = Isa::kAvx512;
#elif defined(__AVX2__)
constexpr Isa kCompiledFor = Isa::kAvx2;
#else
constexpr Isa kCompiledFor = Isa::kPortable;
#endif

struct Probe {
  [[gnu::noinline]] Probe() : constructor(kCompiledFor) {}
  virtual ~Probe() = default;
  virtual Isa VirtualFunction() const { return kCompiledFor; }
  Isa constructor;
};

[[gnu::noinline]] inline std::unique_ptr<Probe> MakeProbe() { return std::make_unique<Probe>(); }

// Whether all that this file calls was compiled as it was.
[[maybe_unused]] static bool CallsItsOwnCopies() {
  const std::unique_ptr<Probe> made = MakeProbe();
  const Probe* volatile probe = made.get();
  return probe->constructor == kCompiledFor && probe->VirtualFunction() == kCompiledFor;
}

// A variable that every compilation must share.
inline bool& Initialized(Isa isa) {
  static bool initialized[3] = {};
  return initialized[static_cast<int>(isa)];
}
