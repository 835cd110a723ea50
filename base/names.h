// Each enumeration that users spell has one table of names, which the command, the Python package
// and the files share. The tables are in the names.h of the enumeration's folder.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>
#include <vector>

namespace piazzi::internal {

template <typename Enum>
struct Named {
  const char* name;
  Enum value;
};

// A value's first name is the one that is written. Any later one is only read.
template <typename Enum>
using NameTable = std::initializer_list<Named<Enum>>;

// Specialised as a NameTable.
template <typename Enum>
inline constexpr std::nullptr_t kNames = nullptr;

template <typename Enum>
const char* NameOf(Enum value) {
  for (const Named<Enum>& entry : kNames<Enum>) {
    if (entry.value == value) return entry.name;
  }
  return "unknown";
}

template <typename Enum, typename Text = std::string>
std::vector<Text> AllNames() {
  std::vector<Text> names;
  for (const Named<Enum>& entry : kNames<Enum>) names.emplace_back(entry.name);
  return names;
}

// The value whose name has this position in AllNames().
template <typename Enum>
Enum NamedValue(size_t position) {
  return kNames<Enum>.begin()[position].value;
}

}  // namespace piazzi::internal
