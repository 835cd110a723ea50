// What the report says of a bundle adjustment beyond its cost.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace piazzi::report {

// The errors of one camera, or of several, by where they lie in the image.
struct ErrorField {
  struct Cell {
    float x = 0, y = 0, length = 0;  // Means: of the way to the projection, and of its length.
    int64_t count = 0;
  };
  static constexpr int kColumns = 16, kRows = 12;

  std::string caption;
  double aspect = 1;
  std::array<Cell, size_t{kColumns}* kRows> cells = {};
};

// The arrays of two are for before and after.
struct Reconstruction {
  struct Intrinsics {
    std::string camera;
    std::vector<std::string> names;
    std::vector<double> values[2];
  };
  struct Image {
    std::string name;
    int64_t observations = 0;
    double median_error[2] = {-1, -1};
  };
  static constexpr size_t kMaxIntrinsics = 200, kLongestTrack = 30;

  std::vector<Intrinsics> intrinsics;  // Of the first cameras.
  int64_t cameras = 0;
  double median_error[2] = {-1, -1};
  std::vector<Image> images;
  std::vector<ErrorField> fields;
  std::array<int64_t, kLongestTrack + 1> tracks = {};  // By length. The last takes all longer ones.
};

}  // namespace piazzi::report
