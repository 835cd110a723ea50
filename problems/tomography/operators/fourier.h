// Filtering by FFT. An object serves one thread.
#pragma once

#include <complex>
#include <memory>
#include <vector>

struct kiss_fft_state;

namespace piazzi::internal {

class Fourier {
 public:
  using Line = std::vector<std::complex<float>>;

  // The first length from `minimum` on whose transform is fast.
  static int FastLength(int minimum);
  explicit Fourier(int length);

  // In place. Backward() undoes Forward() but for a factor of the length.
  void Forward(Line& line) { Run(forward_.get(), line); }
  void Backward(Line& line) { Run(backward_.get(), line); }

 private:
  void Run(kiss_fft_state* plan, Line& line);

  std::shared_ptr<kiss_fft_state> forward_, backward_;
  Line result_;
};

}  // namespace piazzi::internal
