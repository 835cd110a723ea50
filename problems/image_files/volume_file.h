// A volume that is written a few slices at a time, by all ranks and threads at once. It has its
// name only when it is whole.
#pragma once

#include <atomic>
#include <optional>

#include "base/ranks.h"
#include "problems/image_files/file_ranges.h"
#include "problems/image_files/frames.h"

namespace piazzi::internal {

// Whether the name is that of a folder, which gets a TIFF file for each slice.
bool IsSliceFolder(const std::string& path);
// Fails as VolumeFile would for a volume of any size.
void CheckVolumePath(const std::string& path);

class VolumeFile {
 public:
  // `header` has no values. Its annotations scale them for an integer type. Fails if the disk has
  // no room. All ranks make it, and commit it.
  VolumeFile(std::string path, Image header, Context& context);
  ~VolumeFile();

  // A rank's slices are consecutive, come in order, and follow those of the ranks before it.
  void Write(int64_t first_slice, Span<const float> values);
  void Commit();
  // Of this rank's values, those that the type could not hold.
  int64_t clipped() const { return clipped_; }

 private:
  void Create();
  Image Scaled(Span<const float> values);
  void WriteSlice(int64_t slice, Span<const float> values);
  void WriteRun(int64_t slice, int64_t first, Span<const float> values);

  std::string path_, working_path_;
  Image header_;
  Context context_;
  Ranks ranks_;
  const bool folder_;
  const int64_t slice_values_;
  std::optional<OutputFile> file_;  // On the first rank.
  std::vector<int64_t> starts_;     // Of each slice.
  // Null for a pipe, or if some rank cannot see the file. The header's values then wait for
  // Commit().
  Descriptor descriptor_;
  std::atomic<int64_t> clipped_ = 0;
};

}  // namespace piazzi::internal
