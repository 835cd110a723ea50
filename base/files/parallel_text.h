// Reading and writing long files on all threads.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/files/text.h"
#include "piazzi/base/internal/thread_pool.h"

namespace piazzi::internal {

// One thread walks through a file and learns its structure, and leaves the numbers, which take most
// of the time, to all. The error that it throws is the file's first.
class DeferredLines {
 public:
  // Reads what was left of a line. Calls run at the same time as each other, but never as the walk.
  using Parse = std::function<void(TextScanner& text, int64_t record)>;

  DeferredLines(std::string path, ThreadPool& threads, Parse parse);

  // Runs the walk, and parses all that it defers.
  void Run(FunctionRef<void()> walk);
  // For the walk: takes the rest of the scanner's line.
  void Defer(TextScanner& text, int64_t record);

 private:
  struct Line {
    size_t end;  // Within `text_`.
    int64_t number, record;
  };

  void Flush();

  std::string path_;
  ThreadPool& threads_;
  Parse parse_;
  std::string text_;
  std::vector<Line> lines_;
};

// Threads call append(range, bytes) for pieces of [0, count) that are `grain` long, and the bytes
// are written in order.
void WriteInOrder(int64_t count, int64_t grain, ThreadPool& threads, OutputFile& file,
                  FunctionRef<void(Range, std::string&)> append);

}  // namespace piazzi::internal
