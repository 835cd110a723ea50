// One formula for all of COLMAP's cameras. Each model is a choice of its terms, made at run time,
// so that a few compiled functors serve them all.
//
// A projection takes a point in the camera's frame to (u, v). With s = u^2 + v^2:
//
//   g = (1 + k1 s + k2 s^2 + ... + k6 s^6) / (1 + d1 s + d2 s^2 + d3 s^3)
//   x = fx (g u + 2 p1 u v + p2 (s + 2 u^2) + sx s + sx2 s^2) + cx
//   y = fy (g v + 2 p2 u v + p1 (s + 2 v^2) + sy s + sy2 s^2) + cy
//
// A staged lens multiplies u and v by g first, and computes the other terms from those products.
#pragma once

#include <cstdint>

#include "piazzi/math/internal/rotation_series.h"
#include "piazzi/math/matrix.h"

namespace piazzi::internal::colmap {

// kF is fx and fy at once. kA and kB belong to the projection. A panorama's width and height give
// its focal lengths and its centre.
enum Term : uint8_t {
  // clang-format off
  kNone, kF, kFx, kFy, kCx, kCy, kK1, kK2, kK3, kK4, kD1, kD2, kD3, kP1, kP2, kSx, kSy,
  kK5, kK6, kSx2, kSy2, kA, kB, kImageWidth, kImageHeight, kTermCount
  // clang-format on
};
inline constexpr int kMaxTerms = 16;

// With r the distance from the axis, (u, v) is (x, y) times:
enum class Projection : uint8_t {
  kPinhole,      // 1 / z
  kFisheye,      // atan2(r, z) / r
  kFieldOfView,  // atan2(2 r tan(a / 2), z) / (a r)
  kDivision,     // 2 / (z + sqrt(z^2 - 4 a r^2))
  kUnified,      // 1 / (a sqrt(b r^2 + z^2) + (1 - a) z)
  kPanorama,     // Or else it is the longitude and the latitude.
};

// How much of the formula is compiled. The less, the faster.
enum class Detail {
  kSimple,  // Pinholes and fisheyes, with terms up to kK1.
  kUsual,   // With terms up to kSy.
  kAll,
};

// What the values of a lens mean. Terms that it lacks are 0.
struct LensLayout {
  Term terms[kMaxTerms] = {};
  Projection projection = Projection::kPinhole;
  bool staged = false;
  uint32_t fixed = 0;  // A bit for each Term whose derivative counts as 0.
};

template <typename T, Detail kDetail = Detail::kAll>
class Lens {
 public:
  template <int kWidth>
  static PIAZZI_INLINE Lens Load(const LensLayout& layout, const T* values) {
    Lens lens;
    lens.projection_ = layout.projection;
    lens.staged_ = layout.staged;
    // Comparing, where indexing would do, keeps the terms in a GPU's registers.
    PIAZZI_UNROLL
    for (int term = kF; term < kTerms; ++term) {
      lens.terms_[term] = T(0.0);
      PIAZZI_UNROLL
      for (int i = 0; i < kWidth; ++i) {
        if (layout.terms[i] == term) lens.terms_[term] = values[i];
      }
    }
    lens.terms_[kFx] += lens.terms_[kF];
    lens.terms_[kFy] += lens.terms_[kF];
    if constexpr (kAll) {
      lens.terms_[kFx] += (0.5 / kPi) * lens.terms_[kImageWidth];
      lens.terms_[kFy] += (1 / kPi) * lens.terms_[kImageHeight];
      lens.terms_[kCx] += 0.5 * lens.terms_[kImageWidth];
      lens.terms_[kCy] += 0.5 * lens.terms_[kImageHeight];
    }
    return lens;
  }

  // The pixel of a point in the camera's frame.
  PIAZZI_INLINE Vector<T, 2> Project(const Vector<T, 3>& point) const {
    if constexpr (kAll) {
      if (IsSpecial()) return ToPixel(Bend(point, terms_[kA], terms_[kB]));
    }
    const T factor = Flattening(point);
    return ToPixel(Distort(Vector<T, 2>{factor * point[0], factor * point[1]}));
  }

  // How far a projection is from the observed pixel. In a panorama that is the short way round.
  PIAZZI_INLINE Vector<T, 2> Error(const Vector<T, 2>& projection, const T* pixel) const {
    Vector<T, 2> error = projection - Vector<T, 2>::Load(pixel);
    if constexpr (kAll) {
      if (projection_ != Projection::kPanorama) return error;
      const T& width = terms_[kImageWidth];
      error[0] +=
          Select(2.0 * error[0] > width, -width, Select(-2.0 * error[0] > width, width, T(0.0)));
    }
    return error;
  }

  // Project, with its derivatives by the point and by the values (2 x kWidth, row-major).
  template <int kWidth>
  PIAZZI_INLINE Vector<T, 2> Linearize(const LensLayout& layout, const Vector<T, 3>& point,
                                       Matrix<T, 2, 3>& by_point, T* by_values) const {
    Stages at = {};
    bool special = false;
    if constexpr (kAll) {
      special = IsSpecial();
      if (special) LinearizeSpecial(point, by_point, at);
    }
    if (!special) LinearizeUsual(point, by_point, at);
    PIAZZI_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      const Term term = (layout.fixed >> layout.terms[i] & 1) != 0 ? kNone : layout.terms[i];
      const Vector<T, 2> slope = Slope(term, at);
      by_values[i] = slope[0];
      by_values[kWidth + i] = slope[1];
    }
    return ToPixel(at.distorted);
  }

  // About the unit vector towards a pixel. A few fixed-point steps undo a mild distortion; a wild
  // one is better ignored.
  PIAZZI_INLINE Vector<T, 3> Direction(const T& x, const T& y) const {
    const Vector<T, 2> target{(x - terms_[kCx]) / terms_[kFx], (y - terms_[kCy]) / terms_[kFy]};
    if constexpr (kAll) {
      if (IsSpecial()) return Unbend(target);
    }
    Vector<T, 2> bent = target;
    for (int step = 0; step < 3; ++step) {
      const Vector<T, 2> shift = Distort(bent) - bent;
      const auto mild = Dot(shift, shift) < 0.25 * Dot(target, target);
      bent = {target[0] - Select(mild, shift[0], T(0.0)),
              target[1] - Select(mild, shift[1], T(0.0))};
    }
    T across = 1.0 / sqrt(1.0 + Dot(bent, bent)), along = across;
    if (projection_ == Projection::kFisheye) SincCos(Dot(bent, bent), &across, &along);
    return {across * bent[0], across * bent[1], along};
  }

  // Whether it may see what is behind its plane.
  PIAZZI_INLINE bool sees_backwards() const { return projection_ != Projection::kPinhole; }

 private:
  static constexpr bool kSimple = kDetail == Detail::kSimple, kAll = kDetail == Detail::kAll;
  static constexpr int kTerms = kSimple ? kK2 : kAll ? kTermCount : kK5;

  // What the derivatives by the terms are made of.
  struct Stages {
    T square;                // Of (u, v).
    Vector<T, 2> by_gain;    // The derivative of `distorted` by g.
    Vector<T, 2> decentred;  // What the tangential and prism terms are computed from.
    Vector<T, 2> distorted, by_a, by_b;
  };

  // These projections have no distortion.
  PIAZZI_INLINE bool IsSpecial() const { return projection_ > Projection::kFisheye; }

  // The factor that takes a point's x and y to u and v.
  PIAZZI_INLINE T Flattening(const Vector<T, 3>& point) const {
    return projection_ == Projection::kFisheye
               ? AngleOverSine(T(point[0] * point[0] + point[1] * point[1]), point[2])
               : T(1.0 / point[2]);
  }

  // Where a formula has no real value, that at the edge of its range lets a solve go on.
  template <typename U>
  static PIAZZI_INLINE U Root(const U& square) {
    return sqrt(Select(ValueOf(square) > 1e-300, square, U(1e-300)));
  }

  // (u, v) of a special projection.
  template <typename U>
  PIAZZI_INLINE Vector<U, 2> Bend(const Vector<U, 3>& point, const U& a, const U& b) const {
    const U &x = point[0], &y = point[1], &z = point[2];
    if (projection_ == Projection::kPanorama) return {atan2(x, z), atan2(y, Root(x * x + z * z))};
    const U square = x * x + y * y;
    U factor;
    if (projection_ == Projection::kFieldOfView) {
      U sinc, cosine;
      SincCos(U(0.25 * a * a), &sinc, &cosine);
      const U ratio = sinc / cosine;
      factor = ratio * AngleOverSine(U(ratio * ratio * a * a * square), z);
    } else if (projection_ == Projection::kDivision) {
      // Unless it sees backwards, it gives a point behind it the pixel of its opposite.
      const U root = Root(z * z - 4.0 * a * square);
      factor = 2.0 / (z + Select(ValueOf(z) < 0.0 && ValueOf(a) >= 0.0, -root, root));
    } else {
      factor = 1.0 / (a * Root(b * square + z * z) + (1.0 - a) * z);
    }
    return {factor * x, factor * y};
  }

  PIAZZI_INLINE Vector<T, 3> Unbend(const Vector<T, 2>& bent) const {
    const T s = Dot(bent, bent), &a = terms_[kA], &b = terms_[kB];
    Vector<T, 3> ray{bent[0], bent[1], 1.0 + a * s};
    if (projection_ == Projection::kPanorama) {
      T level;
      SinCos(bent[0], &ray[0], &ray[2]);
      SinCos(bent[1], &ray[1], &level);
      return {level * ray[0], ray[1], level * ray[2]};
    }
    if (projection_ == Projection::kFieldOfView) {
      T sinc, cosine, half_sinc, half_cosine;
      SincCos(T(a * a * s), &sinc, &cosine);
      SincCos(T(0.25 * a * a), &half_sinc, &half_cosine);
      ray = {sinc * bent[0], sinc * bent[1], cosine * half_sinc / half_cosine};
    } else if (projection_ == Projection::kUnified) {
      ray[2] = (1.0 - a * a * b * s) / (a * Root(1.0 - (2.0 * a - 1.0) * b * s) + 1.0 - a);
    }
    return (1.0 / sqrt(Dot(ray, ray))) * ray;
  }

  PIAZZI_INLINE void LinearizeSpecial(const Vector<T, 3>& point, Matrix<T, 2, 3>& by_point,
                                      Stages& at) const {
    using D = Dual<T, 5>;
    const Vector<D, 2> bent = Bend(Vector<D, 3>{D(point[0], 0), D(point[1], 1), D(point[2], 2)},
                                   D(terms_[kA], 3), D(terms_[kB], 4));
    PIAZZI_UNROLL
    for (int row = 0; row < 2; ++row) {
      const T& focal_length = terms_[kFx + row];
      PIAZZI_UNROLL
      for (int k = 0; k < 3; ++k) by_point(row, k) = focal_length * bent[row].partial[k];
      at.distorted[row] = bent[row].value;
      at.by_a[row] = focal_length * bent[row].partial[3];
      at.by_b[row] = focal_length * bent[row].partial[4];
    }
  }

  PIAZZI_INLINE void LinearizeUsual(const Vector<T, 3>& point, Matrix<T, 2, 3>& by_point,
                                    Stages& at) const {
    using D = Dual<T, 2>;
    const T factor = Flattening(point), u = factor * point[0], v = factor * point[1];
    const Vector<D, 2> distorted = Distort(Vector<D, 2>{D(u, 0), D(v, 1)});
    // The factor's gradient is (across x, across y, along).
    T across(0.0), along = -factor * factor;
    if (projection_ == Projection::kFisheye) {
      const T square = point[0] * point[0] + point[1] * point[1];
      along = -1.0 / (square + point[2] * point[2]);
      across = Select(square < 1e-8 * point[2] * point[2] && point[2] > 0.0,
                      (2.0 / 3) * factor * along, (-along * point[2] - factor) / square);
    }
    PIAZZI_UNROLL
    for (int row = 0; row < 2; ++row) {
      const T by_u = terms_[kFx + row] * distorted[row].partial[0];
      const T by_v = terms_[kFx + row] * distorted[row].partial[1];
      const T by_factor = by_u * point[0] + by_v * point[1];
      by_point(row, 0) = factor * by_u + by_factor * across * point[0];
      by_point(row, 1) = factor * by_v + by_factor * across * point[1];
      by_point(row, 2) = by_factor * along;
      at.distorted[row] = distorted[row].value;
    }
    at.square = u * u + v * v;
    at.by_gain = at.decentred = {u, v};
    if constexpr (kAll) {
      if (!staged_) return;
      using G = Dual<T, 1>;
      const G gain(Numerator(at.square), 0);
      const Vector<G, 2> scaled{gain * u, gain * v}, moved = Decentre(scaled, G(1.0));
      at.by_gain = {moved[0].partial[0], moved[1].partial[0]};
      at.decentred = gain.value * at.decentred;
    }
  }

  template <typename U>
  PIAZZI_INLINE U Numerator(const U& s) const {
    U high = s * terms_[kK4];
    if constexpr (kAll) high = high + s * s * (terms_[kK5] + s * terms_[kK6]);
    return 1.0 + s * (terms_[kK1] + s * (terms_[kK2] + s * (terms_[kK3] + high)));
  }
  template <typename U>
  PIAZZI_INLINE U Denominator(const U& s) const {
    return 1.0 + s * (terms_[kD1] + s * (terms_[kD2] + s * terms_[kD3]));
  }

  // `radial` times (u, v), plus the tangential and prism terms.
  template <typename U>
  PIAZZI_INLINE Vector<U, 2> Decentre(const Vector<U, 2>& bent, const U& radial) const {
    const U s = Dot(bent, bent);
    const U gain = radial + 2.0 * (terms_[kP2] * bent[0] + terms_[kP1] * bent[1]);
    Vector<U, 2> moved{gain * bent[0] + T(terms_[kP2] + terms_[kSx]) * s,
                       gain * bent[1] + T(terms_[kP1] + terms_[kSy]) * s};
    if constexpr (kAll) {
      const U fourth = s * s;
      moved = {moved[0] + terms_[kSx2] * fourth, moved[1] + terms_[kSy2] * fourth};
    }
    return moved;
  }

  template <typename U>
  PIAZZI_INLINE Vector<U, 2> Distort(const Vector<U, 2>& bent) const {
    const U s = Dot(bent, bent);
    if constexpr (kSimple) {
      return U(1.0 + s * terms_[kK1]) * bent;
    } else {
      const U gain = Numerator(s) / Denominator(s);
      const bool staged = kAll && staged_;
      return Decentre(staged ? gain * bent : bent, staged ? U(1.0) : gain);
    }
  }

  PIAZZI_INLINE Vector<T, 2> ToPixel(const Vector<T, 2>& distorted) const {
    return {terms_[kFx] * distorted[0] + terms_[kCx], terms_[kFy] * distorted[1] + terms_[kCy]};
  }

  // The derivative of the pixel by one term.
  PIAZZI_INLINE Vector<T, 2> Slope(Term term, const Stages& at) const {
    const T zero(0.0), &fx = terms_[kFx], &fy = terms_[kFy];
    // clang-format off
    switch (term) {
      case kF: return at.distorted;
      case kFx: return {at.distorted[0], zero};
      case kFy: return {zero, at.distorted[1]};
      case kCx: return {T(1.0), zero};
      case kCy: return {zero, T(1.0)};
      default: break;
    }
    // clang-format on
    if constexpr (kSimple) {
      if (term == kK1) return {fx * at.square * at.by_gain[0], fy * at.square * at.by_gain[1]};
    } else {
      if ((term >= kK1 && term <= kD3) || (kAll && (term == kK5 || term == kK6))) {
        const bool divides = term >= kD1 && term <= kD3;
        const T inverse = 1.0 / Denominator(at.square);
        T slope = divides ? -Numerator(at.square) * inverse * inverse : inverse;
        const int first = divides ? kD1 : term <= kK4 ? kK1 : kK5 - 4;
        for (int power = first; power <= term; ++power) slope *= at.square;
        return {fx * slope * at.by_gain[0], fy * slope * at.by_gain[1]};
      }
      const T &u = at.decentred[0], &v = at.decentred[1], s = u * u + v * v;
      if (term == kP1) return {2.0 * fx * u * v, fy * (s + 2.0 * v * v)};
      if (term == kP2) return {fx * (s + 2.0 * u * u), 2.0 * fy * u * v};
      if (term == kSx) return {fx * s, zero};
      if (term == kSy) return {zero, fy * s};
      if (kAll && term == kSx2) return {fx * s * s, zero};
      if (kAll && term == kSy2) return {zero, fy * s * s};
      if (kAll && term == kA) return at.by_a;
      if (kAll && term == kB) return at.by_b;
    }
    return {zero, zero};
  }

  T terms_[kTerms];
  Projection projection_ = Projection::kPinhole;
  bool staged_ = false;
};

}  // namespace piazzi::internal::colmap
