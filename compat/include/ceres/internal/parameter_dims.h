#pragma once

#include <initializer_list>
#include <utility>

namespace ceres {
namespace internal {

// The sum of the first `count` sizes.
constexpr int SumOfFirst(int count, std::initializer_list<int> sizes) {
  int sum = 0;
  for (int k = 0; k < count; ++k) sum += sizes.begin()[k];
  return sum;
}

// The sizes of a function's parameter blocks, where they are known to the compiler.
template <int... Ns>
struct StaticParameterDims {
  using Parameters = std::integer_sequence<int, Ns...>;
  static constexpr bool kIsDynamic = false;
  static constexpr int kNumParameterBlocks = sizeof...(Ns);
  static constexpr int kNumParameters = SumOfFirst(kNumParameterBlocks, {Ns...});

  static constexpr int GetOffset(int block) { return SumOfFirst(block, {Ns...}); }
  static constexpr int GetDim(int block) { return GetOffset(block + 1) - GetOffset(block); }
};

// Calls functor(block 0, block 1, ..., output).
template <typename Functor, typename T, int... kBlock>
inline bool CallWithBlocks(const Functor& functor, const T* const* blocks, T* output,
                           std::integer_sequence<int, kBlock...> /*blocks*/) {
  return functor(blocks[kBlock]..., output);
}
template <typename Dims, typename Functor, typename T>
inline bool CallWithBlocks(const Functor& functor, const T* const* blocks, T* output) {
  return CallWithBlocks(functor, blocks, output,
                        std::make_integer_sequence<int, Dims::kNumParameterBlocks>());
}

// The same for blocks that lie one after another.
template <typename Dims, typename Functor, typename T, int... kBlock>
inline bool CallWithValues(const Functor& functor, const T* values, T* output,
                           std::integer_sequence<int, kBlock...> /*blocks*/) {
  return functor((values + std::integral_constant<int, Dims::GetOffset(kBlock)>::value)..., output);
}
template <typename Dims, typename Functor, typename T>
inline bool CallWithValues(const Functor& functor, const T* values, T* output) {
  return CallWithValues<Dims>(functor, values, output,
                              std::make_integer_sequence<int, Dims::kNumParameterBlocks>());
}

}  // namespace internal
}  // namespace ceres
