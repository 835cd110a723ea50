// Variables that live on a curved space, such as rotations.
//
// A manifold is usually a small, trivially copyable type whose derivatives come from dual numbers:
//
//   struct Circle {
//     static constexpr int kAmbient = 2, kTangent = 1;
//     template <typename T> PIAZZI_HD void Plus(const T* x, const T* delta, T* result) const;
//     template <typename T> PIAZZI_HD void Minus(const T* y, const T* x, T* delta) const;
//   };
//
// Plus(x, 0) is x, and Minus(Plus(x, delta), x) is delta. Only marginalisation calls Minus, and a
// type may leave it out. A type may supply PlusJacobian(const double* x, double* jacobian) const
// for speed. For sizes known only at run time, derive from Manifold.
#pragma once

#include <memory>
#include <type_traits>
#include <typeinfo>

#include "piazzi/math/dual.h"

namespace piazzi {

// A manifold whose sizes are known only at run time. It is evaluated on the host.
class Manifold {
 public:
  virtual ~Manifold() = default;

  // How many doubles store a point.
  virtual int ambient_size() const = 0;
  // How many degrees of freedom a point has.
  virtual int tangent_size() const = 0;
  // Moves x by the tangent vector delta. It fails by giving NaN. `result` does not overlap the
  // inputs.
  virtual void Plus(const double* x, const double* delta, double* result) const = 0;
  // The derivative of Plus by delta at 0: ambient x tangent, row-major.
  virtual void PlusJacobian(const double* x, double* jacobian) const = 0;
  // Gives the tangent vector that leads from x to y. Unless it is null, `jacobian` gets the
  // derivative by y: tangent x ambient, row-major. False if the manifold has no Minus.
  virtual bool Minus(const double* /*y*/, const double* /*x*/, double* /*delta*/,
                     double* /*jacobian*/) const {
    return false;
  }
};

namespace internal {

template <typename M, typename = void>
inline constexpr bool kHasMinus = false;
template <typename M>
inline constexpr bool kHasMinus<M, std::void_t<decltype(&M::template Minus<double>)>> = true;

template <typename M, typename = void>
inline constexpr bool kHasPlusJacobian = false;
template <typename M>
inline constexpr bool kHasPlusJacobian<M, std::void_t<decltype(&M::PlusJacobian)>> = true;

template <typename M>
PIAZZI_INLINE void PlusJacobianOf(const M& manifold, const double* x, double* jacobian) {
  if constexpr (kHasPlusJacobian<M>) {
    manifold.PlusJacobian(x, jacobian);
  } else {
    using D = Dual<double, M::kTangent>;
    D point[M::kAmbient], delta[M::kTangent], result[M::kAmbient];
    for (int a = 0; a < M::kAmbient; ++a) point[a] = x[a];
    for (int t = 0; t < M::kTangent; ++t) delta[t] = D(0.0, t);
    manifold.Plus(point, delta, result);
    for (int a = 0; a < M::kAmbient; ++a) {
      for (int t = 0; t < M::kTangent; ++t) jacobian[a * M::kTangent + t] = result[a].partial[t];
    }
  }
}

// A Manifold that is a plain type underneath, so that it can be compared and sent to a GPU.
class PlainManifold : public Manifold {
 public:
  virtual const void* bytes() const = 0;
  virtual int byte_count() const = 0;  // 0 for a type without members.
  virtual const char* gpu_key() const = 0;
};

struct ManifoldLaunch;
template <typename M>
struct GpuManifoldKey {
  using Function = void (*)(const void* manifold, const ManifoldLaunch&);
};

inline namespace PIAZZI_ISA {

template <typename M>
class ManifoldOf final : public PlainManifold {
  static_assert(std::is_trivially_copyable_v<M>, "a manifold type must be trivially copyable");

 public:
  explicit ManifoldOf(const M& manifold) : manifold_(manifold) {}

  int ambient_size() const override { return M::kAmbient; }
  int tangent_size() const override { return M::kTangent; }
  const void* bytes() const override { return &manifold_; }
  int byte_count() const override { return std::is_empty_v<M> ? 0 : sizeof(M); }
  const char* gpu_key() const override { return typeid(GpuManifoldKey<M>).name(); }

  void Plus(const double* x, const double* delta, double* result) const override {
    manifold_.Plus(x, delta, result);
  }
  void PlusJacobian(const double* x, double* jacobian) const override {
    PlusJacobianOf(manifold_, x, jacobian);
  }
  bool Minus(const double* y, const double* x, double* delta, double* jacobian) const override {
    if constexpr (kHasMinus<M>) {
      using D = Dual<double, M::kAmbient>;
      D to[M::kAmbient], from[M::kAmbient], result[M::kTangent];
      for (int a = 0; a < M::kAmbient; ++a) {
        to[a] = D(y[a], a);
        from[a] = x[a];
      }
      manifold_.Minus(to, from, result);
      for (int t = 0; t < M::kTangent; ++t) {
        delta[t] = result[t].value;
        for (int a = 0; jacobian != nullptr && a < M::kAmbient; ++a) {
          jacobian[t * M::kAmbient + a] = result[t].partial[a];
        }
      }
    }
    return kHasMinus<M>;
  }

 private:
  M manifold_;
};

}  // namespace PIAZZI_ISA
}  // namespace internal

// The run-time form of a manifold type.
template <typename M>
std::shared_ptr<const Manifold> MakeManifold(const M& manifold) {
  return std::make_shared<internal::ManifoldOf<M>>(manifold);
}

}  // namespace piazzi
