// The files of a model, as text and as binary. Errors are thrown as Failure.
#pragma once

#include <string>

#include "base/files/file.h"
#include "piazzi/base/internal/thread_pool.h"
#include "piazzi/problems/bundle_adjustment/colmap_model.h"

namespace piazzi::internal::colmap {

enum Part { kCameras, kImages, kPoints, kRigs, kFrames, kPartCount };

inline std::string FileName(Part part, ColmapFormat format) {
  constexpr const char* kStems[] = {"cameras", "images", "points3D", "rigs", "frames"};
  return std::string(kStems[part]) + (format == ColmapFormat::kText ? ".txt" : ".bin");
}

// Calls visit(records) with the model's array for that part.
template <typename Model, typename Visit>
void VisitPart(Model& model, Part part, const Visit& visit) {
  if (part == kCameras) visit(model.cameras);
  if (part == kImages) visit(model.images);
  if (part == kPoints) visit(model.points);
  if (part == kRigs) visit(model.rigs);
  if (part == kFrames) visit(model.frames);
}

// Calls for different parts may run at the same time.
void ReadText(const std::string& path, Part part, ThreadPool& threads, ColmapModel& model);
void ReadBinary(const std::string& path, Part part, ThreadPool& threads, ColmapModel& model);
// The model has passed Link.
void WriteText(const ColmapModel& model, Part part, ThreadPool& threads, OutputFile& file);
void WriteBinary(const ColmapModel& model, Part part, ThreadPool& threads, OutputFile& file);

// How many records a thread takes at a time.
inline int64_t GrainOf(Part part) { return part == kImages ? 4 : 4096; }

}  // namespace piazzi::internal::colmap
