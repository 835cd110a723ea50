#pragma once

namespace ceres {

// Threads and the GPU are shared by all problems of a process anyway, so this holds nothing.
class Context {
 public:
  Context() = default;
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  virtual ~Context() = default;

  static Context* Create() { return new Context; }
};

}  // namespace ceres
