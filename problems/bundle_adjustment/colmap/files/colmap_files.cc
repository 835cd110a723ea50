#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include "base/files/text.h"
#include "base/first_error.h"
#include "base/guard.h"
#include "piazzi/base/internal/backend.h"
#include "piazzi/problems/bundle_adjustment/colmap_model.h"
#include "problems/bundle_adjustment/colmap/files/formats.h"
#include "problems/bundle_adjustment/colmap/linked_model.h"

namespace piazzi {
namespace {

namespace colmap = internal::colmap;
namespace fs = std::filesystem;
using colmap::Part;

std::string PathOf(const std::string& folder, Part part, ColmapFormat format) {
  return fs::path(folder) / colmap::FileName(part, format);
}

bool Exists(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

int CountParts(bool with_rigs) { return with_rigs ? colmap::kPartCount : colmap::kRigs; }

bool HasRigs(const ColmapModel& model) { return !model.rigs.empty() || !model.frames.empty(); }

std::optional<ColmapFormat> FormatIn(const std::string& folder) {
  for (const ColmapFormat format : {ColmapFormat::kBinary, ColmapFormat::kText}) {
    if (Exists(PathOf(folder, colmap::kCameras, format))) return format;
  }
  return std::nullopt;
}

[[noreturn]] void FailWithoutModel(const std::string& folder) {
  std::string message = folder + ": there is no cameras.bin or cameras.txt here";
  for (const char* below : {"0", "sparse", "sparse/0"}) {
    const std::string nearby = fs::path(folder) / below;
    if (FormatIn(nearby)) absl::StrAppend(&message, "; there is a model in ", nearby);
  }
  throw Failure(InvalidInput(message));
}

// Files of an earlier model are never deleted, so those that a reader would mix up with this one
// are an error.
void CheckForLeftovers(const ColmapModel& model, const std::string& folder) {
  std::vector<std::string> paths;
  if (model.format == ColmapFormat::kText) {
    paths.push_back(PathOf(folder, colmap::kCameras, ColmapFormat::kBinary));
  }
  if (!HasRigs(model) && !model.images.empty()) {
    paths.push_back(PathOf(folder, colmap::kRigs, model.format));
    paths.push_back(PathOf(folder, colmap::kFrames, model.format));
  }
  for (const std::string& path : paths) {
    if (!Exists(path)) continue;
    throw Failure(InvalidInput(
        path + " is of another model, and would be read with this one; write to another folder"));
  }
}

void CheckNames(const ColmapModel& model) {
  const bool text = model.format == ColmapFormat::kText;
  for (const ColmapModel::Image& image : model.images) {
    const std::string& name = image.name;
    if (name.find('\0') == std::string::npos &&
        (!text || (!name.empty() && name.find_first_of("\r\n") == std::string::npos &&
                   absl::StripAsciiWhitespace(name) == name))) {
      continue;
    }
    throw Failure(InvalidInput(absl::StrCat(
        "image ", image.id, ": this format cannot hold the name ", internal::QuotedName(name))));
  }
}

}  // namespace

colmap::Links colmap::Read(const std::string& folder, ThreadPool& threads, ColmapModel& model) {
  const std::optional<ColmapFormat> format = FormatIn(folder);
  if (!format) FailWithoutModel(folder);
  model.format = *format;
  const auto read = *format == ColmapFormat::kText ? ReadText : ReadBinary;
  const int parts = CountParts(Exists(PathOf(folder, kRigs, *format)) ||
                               Exists(PathOf(folder, kFrames, *format)));
  ForRangesToFirstError(threads, parts, 1, [&](Range one) {
    const auto part = static_cast<Part>(one.begin);
    read(PathOf(folder, part, *format), part, threads, model);
  });
  return Link(model, threads, folder);
}

void colmap::Write(const ColmapModel& model, const std::string& folder, ThreadPool& threads) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw Failure(InvalidInput(folder + ": cannot make the folder: " + error.message()));
  const auto write = model.format == ColmapFormat::kText ? WriteText : WriteBinary;
  const int parts = CountParts(HasRigs(model) || model.images.empty());
  std::optional<OutputFile> files[kPartCount];
  ForRangesToFirstError(threads, parts, 1, [&](Range one) {
    const auto part = static_cast<Part>(one.begin);
    write(model, part, threads, files[part].emplace(PathOf(folder, part, model.format)));
    files[part]->Close();
  });
  for (int part = 0; part < parts; ++part) files[part]->Commit();
}

SceneStatistics colmap::GuessSize(const std::string& folder) {
  const Result<SceneStatistics> size = Guard([&]() -> Result<SceneStatistics> {
    SceneStatistics size;
    const ColmapFormat format = FormatIn(folder).value_or(ColmapFormat::kBinary);
    const std::string points = PathOf(folder, kPoints, format),
                      images = PathOf(folder, kImages, format);
    // A pipe can be read only once.
    if (std::error_code ignored;
        !fs::is_regular_file(points, ignored) || !fs::is_regular_file(images, ignored)) {
      return size;
    }
    const RandomAccessFile file(points);
    constexpr int64_t kPointBytes = 51, kViewBytes = 8;
    if (format == ColmapFormat::kBinary) {
      file.Read(0, &size.points, sizeof(size.points));
      RandomAccessFile(images).Read(0, &size.cameras, sizeof(size.cameras));
      size.points = std::clamp<int64_t>(size.points, 0, file.size() / kPointBytes);
      size.observations = (file.size() - kPointBytes * size.points) / kViewBytes;
    } else {  // A usual line, track and image.
      constexpr int64_t kLineBytes = 140, kTrack = 5, kImageViews = 2000;
      size.points = file.size() / kLineBytes;
      size.observations = kTrack * size.points;
      size.cameras = size.observations / kImageViews + 1;
    }
    size.cameras = std::clamp<int64_t>(size.cameras, 0, size.observations);
    return size;
  });
  return size.ok() ? *size : SceneStatistics();
}

Result<ColmapModel> ReadColmap(const std::string& folder, Context context) {
  return internal::Guard([&]() -> Result<ColmapModel> {
    ColmapModel model;
    colmap::Read(folder, context.host().threads(), model);
    return model;
  });
}

Status CheckColmapWritable(const ColmapModel& model, const std::string& folder) {
  return internal::Guard([&] {
    CheckNames(model);
    CheckForLeftovers(model, folder);
    fs::path existing = folder;
    while (existing.has_relative_path() && !Exists(existing)) existing = existing.parent_path();
    internal::CheckWritable(PathOf(existing, colmap::kCameras, model.format));
    return Status();
  });
}

Status WriteColmap(const ColmapModel& model, const std::string& folder, Context context) {
  PIAZZI_RETURN_IF_ERROR(CheckColmapWritable(model, folder));
  return internal::Guard([&] {
    colmap::Link(model, context.host().threads());
    colmap::Write(model, folder, context.host().threads());
    return Status();
  });
}

}  // namespace piazzi
