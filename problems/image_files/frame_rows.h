// Some rows of many frames, read without the rest where the file allows that.
#pragma once

#include "piazzi/base/internal/thread_pool.h"
#include "problems/image_files/frames.h"

namespace piazzi::internal {

enum class RowAccess {
  kWholeFrames,  // Each must be decoded for any of its rows.
  kRows,
  kCounts,  // Rows of 16-bit counts, which need no decoding at all.
};

RowAccess AccessOf(const Frames& frames, Span<const int64_t> indices);

// To [frame][row][column], of grey frames.
void ReadRows(const Frames& frames, Span<const int64_t> indices, Range rows, ThreadPool& threads,
              float* target);
// The same, for RowAccess::kCounts.
void ReadRows(const Frames& frames, Span<const int64_t> indices, Range rows, ThreadPool& threads,
              uint16_t* target);

// Decodes these rows of these frames once, into a temporary file. It gives them as frames 0, 1 and
// so on, of the same size, whose other rows must not be read.
std::shared_ptr<const Frames> Spooled(const Frames& frames, Span<const int64_t> indices, Range rows,
                                      ThreadPool& threads);
std::shared_ptr<const Frames> Transposed(std::shared_ptr<const Frames> frames);

}  // namespace piazzi::internal
