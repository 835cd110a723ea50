#include "base/files/parallel_text.h"

#include <algorithm>
#include <utility>

#include "base/first_error.h"

namespace piazzi::internal {
namespace {

constexpr int64_t kPieceBytes = 1 << 16, kPiecesPerThread = 4;

}  // namespace

DeferredLines::DeferredLines(std::string path, ThreadPool& threads, Parse parse)
    : path_(std::move(path)), threads_(threads), parse_(std::move(parse)) {}

void DeferredLines::Run(FunctionRef<void()> walk) {
  try {
    walk();
  } catch (const Failure&) {
    Flush();  // An earlier line may be faulty too.
    throw;
  }
  Flush();
}

void DeferredLines::Defer(TextScanner& text, int64_t record) {
  if (threads_.size() == 1) return parse_(text, record);
  text_ += text.Rest();
  lines_.push_back({text_.size(), text.line_number(), record});
  if (static_cast<int64_t>(text_.size()) >= kPieceBytes * kPiecesPerThread * threads_.size()) {
    Flush();
  }
}

void DeferredLines::Flush() {
  std::vector<Line> lines = std::exchange(lines_, {});  // None is left after a failure.
  const auto count = static_cast<int64_t>(lines.size());
  const int64_t grain = count / (static_cast<int64_t>(text_.size()) / kPieceBytes + 1) + 1;
  try {
    ForRangesToFirstError(threads_, count, grain, [&](Range range) {
      TextScanner text(path_, {}, 0);
      for (int64_t i = range.begin; i < range.end; ++i) {
        const size_t begin = i == 0 ? 0 : lines[i - 1].end;
        text.SetLine({text_.data() + begin, lines[i].end - begin}, lines[i].number);
        parse_(text, lines[i].record);
      }
    });
  } catch (const Failure&) {
    CheckIntact(path_);
    throw;
  }
  text_.clear();
  lines.clear();
  lines_ = std::move(lines);
}

void WriteInOrder(int64_t count, int64_t grain, ThreadPool& threads, OutputFile& file,
                  FunctionRef<void(Range, std::string&)> append) {
  const int64_t pieces = DivideUp(count, grain);
  std::vector<std::string> buffers(threads.OrderedBuffers(pieces));
  threads.ForOrdered(
      pieces,
      [&](int64_t piece, int buffer) {
        std::string bytes = std::move(buffers[buffer]);  // Keeps threads off shared cache lines.
        bytes.clear();
        append({piece * grain, std::min(count, (piece + 1) * grain)}, bytes);
        buffers[buffer] = std::move(bytes);
      },
      [&](int64_t, int buffer) { file.Write(buffers[buffer]); });
}

}  // namespace piazzi::internal
