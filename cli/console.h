// What a solve prints on standard output.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "piazzi/base/context.h"
#include "piazzi/solver/summary.h"

namespace piazzi::cli {

using Notes = std::vector<std::pair<std::string, std::string>>;  // Labels, and their texts.

// A row of the table of iterations. The first brings the heading, and is of a starting point.
void PrintIteration(const Iteration& step, bool first);

// It redraws itself on a terminal. In a log it takes a line for each tenth of the way.
class ProgressBar {
 public:
  ProgressBar();

  void Show(int done, int total, const std::string& text);
  void Clear() const;
  bool terminal() const { return terminal_; }

 private:
  bool terminal_;
  int tenth_ = -1;
};

void PrintSummary(const Summary& summary, const Notes& notes, const Context& context,
                  double read_seconds);
void PrintNote(const std::string& label, const std::string& text);

// "1.5 GiB".
std::string FormatBytes(int64_t bytes);

}  // namespace piazzi::cli
