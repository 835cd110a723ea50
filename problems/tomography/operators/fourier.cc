#include "problems/tomography/operators/fourier.h"

#include <kiss_fft.h>

#include <cstdlib>
#include <new>

namespace piazzi::internal {

int Fourier::FastLength(int minimum) { return kiss_fft_next_fast_size(minimum); }

Fourier::Fourier(int length)
    : forward_(kiss_fft_alloc(length, 0, nullptr, nullptr), std::free),
      backward_(kiss_fft_alloc(length, 1, nullptr, nullptr), std::free),
      result_(length) {
  if (forward_ == nullptr || backward_ == nullptr) throw std::bad_alloc();
}

void Fourier::Run(kiss_fft_state* plan, Line& line) {
  static_assert(sizeof(kiss_fft_cpx) == sizeof(Line::value_type));
  kiss_fft(plan, reinterpret_cast<const kiss_fft_cpx*>(line.data()),
           reinterpret_cast<kiss_fft_cpx*>(result_.data()));
  line.swap(result_);
}

}  // namespace piazzi::internal
