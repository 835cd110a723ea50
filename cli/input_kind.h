#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/job.h"
#include "solver/planning/problem_shape.h"

namespace piazzi::cli {

// A kind of input that `piazzi solve` and `piazzi info` take. Its methods throw Failure.
class InputKind {
 public:
  virtual ~InputKind() = default;

  virtual std::string name() const = 0;  // Such as "BAL file".
  virtual bool Accepts(const std::string& path) const = 0;
  // Flags that apply to this kind alone, and set members of this object.
  virtual std::vector<Flag> Flags() { return {}; }

  // About what problem the input will give, from a glance at it. Empty if that does not tell.
  virtual internal::ProblemShape GuessShape(const Settings& settings) const = 0;
  // Reads, solves and writes, as shown at Job. What it reads is a member, and so outlives the call:
  // the end of the process frees memory faster than destructors do.
  virtual void Solve(Job& job) = 0;
  // Lines about the input, for `piazzi info`.
  virtual std::string Describe(const std::string& path) const = 0;
};

using InputKinds = std::vector<std::unique_ptr<InputKind>>;

InputKinds MakeInputKinds();
// The first that accepts the path.
InputKind& KindOf(const std::string& path, const InputKinds& kinds);

// The first word of a text file, or "" if it has none. A pipe can be read only once, and gives "".
std::string FirstWord(const std::string& path);

std::unique_ptr<InputKind> BalInput();
std::unique_ptr<InputKind> ColmapInput();
std::unique_ptr<InputKind> G2oInput();

}  // namespace piazzi::cli
