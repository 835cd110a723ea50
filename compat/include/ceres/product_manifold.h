#pragma once

#include <array>
#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include "ceres/manifold.h"

namespace ceres {

namespace internal {

// Manifolds side by side.
class Product : public Manifold {
 public:
  int AmbientSize() const override;
  int TangentSize() const override;
  bool Plus(const double* x, const double* delta, double* x_plus_delta) const override;
  bool PlusJacobian(const double* x, double* jacobian) const override;
  bool Minus(const double* y, const double* x, double* y_minus_x) const override;
  bool MinusJacobian(const double* x, double* jacobian) const override;

 private:
  // Null after the last.
  virtual const Manifold* Part(size_t index) const = 0;
  // Calls body(part, its first value, its first tangent) for as long as that returns true.
  template <typename Body>
  bool ForParts(const Body& body) const;
};

inline const Manifold* AddressOf(const Manifold& manifold) { return &manifold; }
template <typename Pointer, typename = std::enable_if_t<!std::is_base_of<Manifold, Pointer>::value>>
const Manifold* AddressOf(const Pointer& pointer) {
  return &*pointer;
}

}  // namespace internal

// Each of Parts is a manifold, or a plain or smart pointer to one.
template <typename... Parts>
class ProductManifold : public internal::Product {
  static_assert(sizeof...(Parts) > 1, "a product needs at least two manifolds");

 public:
  ProductManifold() = default;
  template <typename... Arguments,
            std::enable_if_t<sizeof...(Arguments) == sizeof...(Parts), int> = 0>
  explicit ProductManifold(Arguments&&... parts) : parts_(std::forward<Arguments>(parts)...) {}

 private:
  const Manifold* Part(size_t index) const override {
    return Addresses(std::index_sequence_for<Parts...>())[index];
  }
  template <size_t... kIndex>
  auto Addresses(std::index_sequence<kIndex...> /*indices*/) const {
    return std::array<const Manifold*, sizeof...(Parts) + 1>{
        {internal::AddressOf(std::get<kIndex>(parts_))..., nullptr}};
  }

  std::tuple<Parts...> parts_;
};

#ifdef __cpp_deduction_guides
template <typename First, typename Second, typename... Rest>
ProductManifold(First, Second, Rest...) -> ProductManifold<First, Second, Rest...>;
#endif

}  // namespace ceres
