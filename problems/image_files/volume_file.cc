#include "problems/image_files/volume_file.h"

#include <absl/strings/match.h>
#include <absl/strings/str_format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "base/guard.h"
#include "piazzi/base/internal/backend.h"

namespace piazzi::internal {
namespace {

namespace fs = std::filesystem;

void Check(const std::string& path, std::error_code error) {
  if (error) FailInFile(path, "cannot write: " + error.message());
}

std::string FolderName(const std::string& path) {
  std::error_code error;
  const fs::path name = fs::weakly_canonical(fs::absolute(path, error), error);
  Check(path, error);
  return name.has_filename() ? name : name.parent_path();
}

// Writes to one file take turns, but stores to its mapped pages do not. Asking for the pages first
// makes a full disk an error, and not a signal.
bool WriteMapped([[maybe_unused]] int file, [[maybe_unused]] int64_t offset,
                 [[maybe_unused]] int64_t bytes, [[maybe_unused]] const void* source) {
#ifdef MADV_POPULATE_WRITE
  const int64_t lead = offset % sysconf(_SC_PAGESIZE);
  void* pages =
      mmap(nullptr, lead + bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset - lead);
  if (pages == MAP_FAILED) return false;
  const bool ready = madvise(pages, lead + bytes, MADV_POPULATE_WRITE) == 0;
  if (ready) std::memcpy(static_cast<char*>(pages) + lead, source, bytes);
  munmap(pages, lead + bytes);
  return ready;
#else
  return false;
#endif
}

}  // namespace

bool IsSliceFolder(const std::string& path) {
  std::error_code ignored;
  return absl::EndsWith(path, "/") ||
         (ExtensionOf(path).empty() && fs::is_directory(path, ignored));
}

void CheckVolumePath(const std::string& path) {
  if (!IsSliceFolder(path)) return ThrowIfError(CheckImagePath(path));
  std::error_code ignored;
  const std::string name = FolderName(path);
  if (fs::exists(name, ignored) &&
      !(fs::is_directory(name, ignored) && fs::is_empty(name, ignored))) {
    FailInFile(path, "a folder of slices must be new or empty");
  }
  CheckWritable(name + ".tif");
}

VolumeFile::VolumeFile(std::string path, Image header, Context& context)
    : path_(std::move(path)),
      header_(std::move(header)),
      context_(context),
      ranks_(context),
      folder_(IsSliceFolder(path_)),
      slice_values_(header_.shape[1] * header_.shape[2]) {
  if (ranks_.first()) Create();
  ranks_.Broadcast(0, working_path_);
  ranks_.Broadcast(0, starts_);
  std::error_code ignored;
  const bool shared = ranks_.All(!working_path_.empty() && fs::exists(working_path_, ignored));
  if (shared && !folder_) descriptor_ = OpenDescriptor(working_path_, true);
  if (!shared) file_.reset();
}

void VolumeFile::Create() {
  CheckVolumePath(path_);
  std::error_code error;
  if (fs::is_other(path_, error) || DescriptorNamed(path_) >= 0) return;
  const int64_t slice_bytes = slice_values_ * SampleBytes(header_.type),
                bytes = header_.shape[0] * slice_bytes;
  const std::string name = FolderName(path_);
  const fs::space_info space = fs::space(fs::path(name).parent_path(), error);
  if (!error && space.capacity > 0 && space.available < static_cast<uintmax_t>(bytes)) {
    FailInFile(path_, absl::StrFormat(
                          "cannot write: the volume takes %d bytes, and the disk has room for %d",
                          bytes, space.available));
  }
  if (folder_) {
    working_path_ = absl::StrFormat("%s.%d.tmp", name, getpid());
    fs::create_directory(working_path_, error);
    return Check(path_, error);
  }
  working_path_ = file_.emplace(path_).working_path();
  WriterOf(path_)(header_, {[](int64_t, int64_t) { return std::string(); }, &starts_}, *file_);
  file_->Close();
  const auto written = static_cast<int64_t>(fs::file_size(working_path_, error));
  if (starts_.empty()) starts_.push_back(written);
  while (static_cast<int64_t>(starts_.size()) < header_.shape[0])
    starts_.push_back(starts_.back() + slice_bytes);
  if (!error)
    fs::resize_file(working_path_, std::max(written, starts_.back() + slice_bytes), error);
  Check(path_, error);
}

VolumeFile::~VolumeFile() {
  if (std::error_code ignored; folder_ && ranks_.first()) fs::remove_all(working_path_, ignored);
}

Image VolumeFile::Scaled(Span<const float> values) {
  Image image = {{},
                 1,
                 {values.begin(), values.end()},
                 header_.type,
                 header_.placement,
                 false,
                 header_.annotations};
  if (header_.type == SampleType::kFloat) return image;
  const auto low = static_cast<float>(header_.annotations.intercept);
  const auto scale = static_cast<float>(1 / header_.annotations.slope);
  for (float& value : image.values) value = (value - low) * scale;
  clipped_ += CountClipped(image);
  return image;
}

void VolumeFile::Write(int64_t first_slice, Span<const float> values) {
  if (!folder_ && descriptor_ == nullptr) {
    const Image image = Scaled(values);
    header_.values.insert(header_.values.end(), image.values.begin(), image.values.end());
    return;
  }
  const int64_t run = folder_ ? slice_values_ : 1 << 19, runs = DivideUp(slice_values_, run);
  context_.host().threads().For(values.size() / slice_values_ * runs, [&](int64_t task, int) {
    const int64_t slice = task / runs, first = task % runs * run;
    const Span<const float> some =
        values.subspan(slice * slice_values_ + first, std::min(run, slice_values_ - first));
    folder_ ? WriteSlice(first_slice + slice, some) : WriteRun(first_slice + slice, first, some);
  });
}

void VolumeFile::WriteSlice(int64_t slice, Span<const float> values) {
  Image image = Scaled(values);
  image.shape = {header_.shape[1], header_.shape[2]};
  image.placement->origin[2] += static_cast<double>(slice) * image.placement->spacing[2];
  ThrowIfError(WriteImage(image, absl::StrFormat("%s/slice_%05d.tif", working_path_, slice)));
}

void VolumeFile::WriteRun(int64_t slice, int64_t first, Span<const float> values) {
  const int each = SampleBytes(header_.type);
  const std::string encoded =
      header_.type == SampleType::kFloat ? "" : Encode(Scaled(values), 0, values.size());
  const void* bytes = encoded.empty() ? static_cast<const void*>(values.data()) : encoded.data();
  const int64_t offset = starts_[slice] + first * each;
  // Ranks on several machines could both write a page that they share.
  if (ranks_.size() == 1 && WriteMapped(*descriptor_, offset, values.size() * each, bytes)) return;
  WriteRange(*descriptor_, path_, offset, values.size() * each, bytes);
}

void VolumeFile::Commit() {
  if (!folder_ && descriptor_ == nullptr) {
    header_.shape[0] = static_cast<int64_t>(header_.values.size()) / slice_values_;
    return ThrowIfError(WriteImage(header_, path_, context_));
  }
  if (!folder_ && fsync(*descriptor_) != 0) Check(path_, {errno, std::generic_category()});
  ranks_.Any(false);  // All have written.
  std::error_code error;
  if (folder_ && ranks_.first()) fs::rename(working_path_, FolderName(path_), error);
  Check(path_, error);
  if (file_) file_->Commit();
}

}  // namespace piazzi::internal
