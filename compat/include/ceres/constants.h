#pragma once

namespace ceres {
namespace constants {

template <typename T>
constexpr T pi_v(3.141592653589793238462643383279502884L);
constexpr double pi = pi_v<double>;

}  // namespace constants
}  // namespace ceres
