// Between Python's objects and the library's. The Python layer has already checked shapes and
// types.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "piazzi/base/span.h"
#include "piazzi/math/loss.h"
#include "piazzi/solver/summary.h"
#include "solver/names.h"

namespace piazzi::python {

namespace nb = nanobind;

// Views an array in place, on whichever device it is, and keeps it alive.
template <typename T>
class Borrowed {
 public:
  Borrowed() = default;
  // None is an empty array.
  explicit Borrowed(nb::handle object) {
    if (!object.is_none() && !nb::try_cast(object, array_, false)) {
      throw nb::type_error("an array has the wrong type or layout");
    }
  }

  Span<T> span() const {
    return array_.is_valid() ? Span<T>(array_.data(), array_.size()) : Span<T>();
  }
  operator Span<T>() const { return span(); }
  std::vector<std::remove_const_t<T>> ToVector() const { return {span().begin(), span().end()}; }
  int64_t shape(size_t axis) const { return array_.shape(axis); }
  bool on_gpu() const {
    return array_.is_valid() && array_.device_type() != nb::device::cpu::value;
  }

 private:
  nb::ndarray<T, nb::c_contig> array_;
};

// A flat NumPy array that takes the values over.
template <typename T>
nb::object ToNumpy(std::vector<T> values) {
  auto* kept = new std::vector<T>(std::move(values));
  const nb::capsule owner(kept, [](void* p) noexcept { delete static_cast<std::vector<T>*>(p); });
  return nb::ndarray<nb::numpy, T>(kept->data(), {kept->size()}, owner).cast();
}

inline nb::object CopyToNumpy(Span<const double> values) {
  return ToNumpy(std::vector<double>(values.begin(), values.end()));
}

// Copies what a user's function returned.
void CopyFrom(nb::handle array, Span<double> target);

// Bytes that are not UTF-8, as file names may hold, survive the round trip.
std::string ToBytes(nb::handle text);
nb::object ToText(const std::string& bytes);
nb::list ToTexts(const std::vector<std::string>& texts);

// Reads keyword arguments. One that is absent or None leaves its value as it is, and one of the
// wrong type raises an error with its name.
class Keywords {
 public:
  explicit Keywords(nb::handle dictionary);

  nb::object Get(const char* name);
  void Read(const char* name, double& value);
  void Read(const char* name, int64_t& value);
  void Read(const char* name, int& value);
  void Read(const char* name, bool& value);
  void Read(const char* name, std::string& value);

  template <typename T>
  void Read(const char* name, std::optional<T>& value) {
    if (Has(name)) Read(name, value.emplace());
  }
  // One of the names in the enumeration's table.
  template <typename Enum, typename = std::enable_if_t<std::is_enum_v<Enum>>>
  void Read(const char* name, Enum& value) {
    if (!Has(name)) return;
    value = internal::NamedValue<Enum>(Choose(name, internal::AllNames<Enum, const char*>()));
  }

  // Raises TypeError if there is an argument that nothing has asked for.
  void Finish() const;

 private:
  bool Has(const char* name) { return !Get(name).is_none(); }
  int Choose(const char* name, const std::vector<const char*>& choices);

  // Few are given and many are asked for, so a search beats making a Python string for each.
  struct Argument {
    std::string name;
    nb::object value;
    bool asked_for = false;
  };
  std::vector<Argument> arguments_;
};

Loss ReadLoss(Keywords& keywords);
void ReadOptions(Keywords& keywords, Options& options);

// These follow the fields of the classes of the same names in _results.py.
nb::tuple ToPython(const Iteration& step);
nb::tuple ToPython(const Summary& summary);  // For make_summary.
Summary ToSummary(nb::handle dictionary);

}  // namespace piazzi::python
