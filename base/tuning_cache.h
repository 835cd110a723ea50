// The file in which `piazzi tune` keeps the best launch shapes for one model of GPU.
#pragma once

#include <string>

#include "base/launch_shapes.h"
#include "piazzi/base/gpu_info.h"

namespace piazzi::internal {

// $PIAZZI_CACHE, or else the folder piazzi of $XDG_CACHE_HOME or ~/.cache. Empty if none of
// these is set, or if $PIAZZI_CACHE is set but empty.
std::string CacheFolder();

// In that folder, if there is one.
std::string TuningCachePath(const GpuInfo& gpu);

// Makes the folder if it is missing. Throws Failure.
void WriteTuningCache(const std::string& path, const GpuInfo& gpu, const ShapeChoices& choices);

// Takes the file's choices, if there is a file. One that is damaged, or is for another GPU or
// version, leaves only a warning.
void LoadTuningCache(const std::string& path, const GpuInfo& gpu, LaunchShapes& shapes);

}  // namespace piazzi::internal
