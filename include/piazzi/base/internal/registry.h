// Functions that are compiled apart from their callers (for the GPU, or for a wider instruction
// set) announce themselves here while the program loads, under the name of a type.
#pragma once

#include <typeinfo>

namespace piazzi::internal {

using AnyFunction = void (*)();

// Returns true, so that it can initialise a static variable. `name` must outlive the process.
bool RegisterFunction(const char* name, AnyFunction function);

// Null if nothing has this name.
AnyFunction FindFunction(const char* name);

class Backend;
// Also sees what the module of that back end has registered.
AnyFunction FindFunction(const Backend& backend, const char* name);

// A key is a type whose member `Function` is the type of the pointer that is registered for it.
template <typename Key>
bool Register(typename Key::Function function) {
  return RegisterFunction(typeid(Key).name(), reinterpret_cast<AnyFunction>(function));
}

template <typename Key, typename... Where>
typename Key::Function Find(const Where&... backend) {
  return reinterpret_cast<typename Key::Function>(FindFunction(backend..., typeid(Key).name()));
}

}  // namespace piazzi::internal
