#include "problems/image_files/frame_rows.h"

#include <algorithm>

#include "problems/image_files/file_ranges.h"

namespace piazzi::internal {
namespace {

// Keeps the latest file open.
class ExtentReader {
 public:
  void Read(const FrameExtent& extent, Range rows, int64_t row_bytes, void* target) {
    if (extent.descriptor < 0 && extent.path != open_path_) {
      file_ = OpenDescriptor(*extent.path);
      open_path_ = extent.path;
    }
    const int64_t run = extent.row_stride == row_bytes ? rows.size() : 1;
    for (int64_t row = 0; row < rows.size(); row += run) {
      ReadRange(extent.descriptor < 0 ? *file_ : extent.descriptor, *extent.path,
                extent.offset + (rows.begin + row) * extent.row_stride, run * row_bytes,
                static_cast<char*>(target) + row * row_bytes);
    }
  }

  void Decode(const Frames& frames, int64_t frame, Range rows, float* target) {
    const std::optional<FrameExtent> extent = frames.Locate(frame);
    if (!extent) return frames.ReadRows(frame, rows, target);
    const int64_t count = rows.size() * frames.columns();
    bytes_.resize(count * extent->encoding.bytes);
    Read(*extent, rows, int64_t{frames.columns()} * extent->encoding.bytes, bytes_.data());
    extent->encoding.Decode(bytes_.data(), count, 1, target);
  }

 private:
  Descriptor file_;
  const std::string* open_path_ = nullptr;
  std::vector<char> bytes_;
};

// Frames for a task.
int64_t Grain(int64_t pixels) { return std::clamp<int64_t>((1 << 19) / pixels, 1, 32); }

class SpooledFrames final : public Frames {
 public:
  SpooledFrames(const Frames& source, Span<const int64_t> indices, Range kept, ThreadPool& threads)
      : Frames(source),
        kept_(kept),
        encoding_(type == SampleType::kFloat ? Encoding() : Encoding{'u', 2}) {
    shape = {indices.size(), rows(), columns()};
    const int64_t pixels = kept.size() * columns(), bytes = pixels * encoding_.bytes;
    file_ = TemporaryFile(indices.size() * bytes);
    threads.For(indices.size(), [&](int64_t k, int) {
      std::vector<float> values(pixels);
      ExtentReader().Decode(source, indices[k], kept, values.data());
      if (type == SampleType::kFloat)
        return WriteRange(*file_, name_, k * bytes, bytes, values.data());
      const std::vector<uint16_t> counts(values.begin(), values.end());
      WriteRange(*file_, name_, k * bytes, bytes, counts.data());
    });
  }

  void Read(int64_t frame, float* target) const override {
    ExtentReader().Decode(*this, frame, kept_, target + kept_.begin * columns());
  }
  std::optional<FrameExtent> Locate(int64_t frame) const override {
    const int64_t stride = int64_t{columns()} * encoding_.bytes;
    return FrameExtent{&name_, (frame * kept_.size() - kept_.begin) * stride, stride, encoding_,
                       *file_};
  }

 private:
  std::string name_ = "a temporary file";
  Range kept_;
  Encoding encoding_;
  Descriptor file_;
};

class TransposedFrames final : public Frames {
 public:
  explicit TransposedFrames(std::shared_ptr<const Frames> stored)
      : Frames(*stored), stored_(std::move(stored)) {
    shape = {stored_->count(), stored_->columns(), stored_->rows()};
  }

  void Read(int64_t frame, float* target) const override { ReadRows(frame, {0, rows()}, target); }
  void ReadRows(int64_t frame, Range some, float* target) const override {
    std::vector<float> values(samples());
    ExtentReader().Decode(*stored_, frame, {0, stored_->rows()}, values.data());
    for (int64_t m = some.begin; m < some.end; ++m) {
      for (int64_t n = 0; n < columns(); ++n) *target++ = values[n * rows() + m];
    }
  }

 private:
  std::shared_ptr<const Frames> stored_;
};

}  // namespace

RowAccess AccessOf(const Frames& frames, Span<const int64_t> indices) {
  if (frames.reads_stacks()) return RowAccess::kRows;
  bool counts = true;
  for (const int64_t index : indices) {
    const std::optional<FrameExtent> extent = frames.Locate(index);
    if (!extent) return RowAccess::kWholeFrames;
    counts = counts && extent->encoding.kind == 'u' && extent->encoding.bytes == 2 &&
             !extent->encoding.swapped;
  }
  return counts ? RowAccess::kCounts : RowAccess::kRows;
}

void ReadRows(const Frames& frames, Span<const int64_t> indices, Range rows, ThreadPool& threads,
              float* target) {
  if (frames.reads_stacks())
    return frames.ReadStack({indices[0], indices[0] + indices.size()}, rows, target);
  const int64_t pixels = rows.size() * frames.columns();
  threads.ForRanges(indices.size(), Grain(pixels), [&](Range some) {
    ExtentReader reader;
    for (int64_t k = some.begin; k < some.end; ++k)
      reader.Decode(frames, indices[k], rows, target + k * pixels);
  });
}

void ReadRows(const Frames& frames, Span<const int64_t> indices, Range rows, ThreadPool& threads,
              uint16_t* target) {
  const int64_t pixels = rows.size() * frames.columns();
  threads.ForRanges(indices.size(), Grain(pixels), [&](Range some) {
    ExtentReader reader;
    for (int64_t k = some.begin; k < some.end; ++k) {
      reader.Read(*frames.Locate(indices[k]), rows, int64_t{2} * frames.columns(),
                  target + k * pixels);
    }
  });
}

std::shared_ptr<const Frames> Spooled(const Frames& frames, Span<const int64_t> indices, Range rows,
                                      ThreadPool& threads) {
  return std::make_shared<SpooledFrames>(frames, indices, rows, threads);
}

std::shared_ptr<const Frames> Transposed(std::shared_ptr<const Frames> frames) {
  return std::make_shared<TransposedFrames>(std::move(frames));
}

}  // namespace piazzi::internal
