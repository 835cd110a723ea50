// X-ray projections in DICOM files, of one frame or many.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "piazzi/problems/image_files/internal/frames.h"

namespace piazzi::internal {

// By the mark in the file, since scanners often give no extension.
bool IsDicom(const std::string& path);

// The values are rescaled as the file says.
std::unique_ptr<Frames> OpenDicom(const std::string& path);

// What the file says of how it was taken, in millimetres and degrees.
struct DicomExposure {
  std::optional<double> instance, source_to_detector, source_to_patient;
  std::optional<std::array<double, 2>> pixel;  // Width and height.
  std::vector<double> angles;                  // Of each frame, or empty.
  bool logarithmic = false;                    // The values are not in proportion to intensity.
  bool inverted = false;                       // They fall as the intensity rises.
};

DicomExposure ReadDicomExposure(const std::string& path);

}  // namespace piazzi::internal
