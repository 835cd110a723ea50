// Cosine transforms, and convolution by FFT.
#pragma once

#include <map>
#include <tuple>

#include "base/array.h"
#include "math/cosine_transform.h"

namespace piazzi::internal {

// The tables of a DenseDct or a FourierDct.
template <typename T>
struct DctTables {
  Array<T> dense;
  Array<Tap<T>> pack, unpack;
  int points = 0;
};

// Sources and targets do not overlap.
template <typename T>
class DctKernels : public Kernels {
 public:
  virtual int LongestDense() const { return DenseDct<T>::kLongest; }
  virtual void Dense(Span<const DenseDct<T>> batch) = 0;
  virtual void ByFourier(const FourierDct<T>& dct) = 0;
  // The index by which a tap of `unpack` finds a frequency.
  virtual int Place(int /*points*/, int frequency) { return frequency; }

  // Kept here between calls, by type, length, outputs, normalisation and lifter.
  std::map<std::tuple<int, int, int, bool, double>, DctTables<T>> tables;
};

// The images are [height][width] with an even width. A spectrum is [height][width + 2] floats, in
// an order of the back end's own.
class FourierKernels : public Kernels {
 public:
  virtual void Transform(int width, int height, const float* image, float* spectrum) = 0;
  // Replaces the image by its periodic convolution, or correlation, with the one whose spectrum is
  // `filter`, times width height. `scratch` has room for a spectrum.
  virtual void Convolve(int width, int height, const float* filter, bool correlate, float* image,
                        float* scratch) = 0;
};

// The first even length from `minimum` on whose prime factors are at most 7.
inline int FastFourierLength(int minimum) {
  for (int length = minimum + minimum % 2;; length += 2) {
    if (RoughPart(length, 7) == 1) return length;
  }
}

DctKernels<float>* MakeHostKernels(Backend&, DctKernels<float>*);
DctKernels<double>* MakeHostKernels(Backend&, DctKernels<double>*);
FourierKernels* MakeHostKernels(Backend&, FourierKernels*);

}  // namespace piazzi::internal
