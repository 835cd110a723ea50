// The little of the standard library that the device headers use. NVRTC has none, and is given this
// file for each of <cmath>, <cstdint>, <cstring>, <limits>, <type_traits> and <utility>. libcu++
// would need the toolkit's headers on the user's machine, and takes longer to read than a kernel
// takes to compile.
#ifndef PIAZZI_STANDARD_LIBRARY_CUH_
#define PIAZZI_STANDARD_LIBRARY_CUH_

using int8_t = signed char;
using uint8_t = unsigned char;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long;
using uint64_t = unsigned long;
using uintptr_t = unsigned long;

#define NAN __int_as_float(0x7fc00000)

namespace std {

using ::abs, ::acos, ::asin, ::atan, ::atan2, ::cbrt, ::cos, ::cosh, ::erf, ::exp, ::expm1, ::fabs,
    ::floor, ::log, ::log1p, ::pow, ::sin, ::sinh, ::sqrt, ::tan, ::tanh;

template <typename T>
struct numeric_limits;
template <>
struct numeric_limits<double> {
  static constexpr double min() { return 0x1p-1022; }
  static constexpr double max() { return 0x1.fffffffffffffp1023; }
  static constexpr double lowest() { return -max(); }
  static constexpr double epsilon() { return 0x1p-52; }
};

template <typename T>
T&& declval();

template <typename...>
using void_t = void;

template <bool, typename = void>
struct enable_if {};
template <typename T>
struct enable_if<true, T> {
  using type = T;
};
template <bool kCondition, typename T = void>
using enable_if_t = typename enable_if<kCondition, T>::type;

template <bool, typename, typename Otherwise>
struct conditional {
  using type = Otherwise;
};
template <typename T, typename Otherwise>
struct conditional<true, T, Otherwise> {
  using type = T;
};
template <bool kCondition, typename T, typename Otherwise>
using conditional_t = typename conditional<kCondition, T, Otherwise>::type;

template <typename T>
struct remove_const {
  using type = T;
};
template <typename T>
struct remove_const<const T> {
  using type = T;
};
template <typename T>
using remove_const_t = typename remove_const<T>::type;

template <typename, typename>
inline constexpr bool is_same_v = false;
template <typename T>
inline constexpr bool is_same_v<T, T> = true;
template <typename T>
inline constexpr bool is_void_v = is_same_v<T, void>;
template <typename T>
inline constexpr bool is_arithmetic_v =
    is_same_v<T, double> || is_same_v<T, float> || is_same_v<T, int> || is_same_v<T, long>;
template <typename From, typename To>
inline constexpr bool is_convertible_v = __is_convertible_to(From, To);

template <typename T, T...>
struct integer_sequence {};
template <typename T, T kCount, T... kLater>
constexpr auto CountDown() {
  if constexpr (kCount == 0) {
    return integer_sequence<T, kLater...>{};
  } else {
    return CountDown<T, kCount - 1, kCount - 1, kLater...>();
  }
}
template <typename T, T kCount>
using make_integer_sequence = decltype(CountDown<T, kCount>());

}  // namespace std

#endif  // PIAZZI_STANDARD_LIBRARY_CUH_
