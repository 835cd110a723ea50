// A pose graph as plain data.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace piazzi {

// Poses and planar landmarks, joined by relative measurements, with the errors that g2o defines.
struct PoseGraph {
  // What a vertex is, and how its value is laid out.
  enum class Kind {
    kPose2,   // x, y, angle
    kPoint2,  // x, y
    kPose3,   // x, y, z, qx, qy, qz, qw
  };

  // A pose or a landmark.
  struct Vertex {
    int64_t id = 0;
    Kind kind = Kind::kPose2;
    std::array<double, 7> value{};  // Of which the kind uses the first few.
    bool has_value = true;          // If not, the solver places it from its edges.
    bool fixed = false;
    int64_t line = 0, fix_line = 0;  // Where a file defined it and fixed it, or 0.
  };

  // The vertex `to`, as measured from the pose `from`. With A and B their values and Z the
  // measurement, the error is that of E = Z^-1 A^-1 B:
  //
  //   kPose2 to kPose2    E's translation, and its angle in [-pi, pi]
  //   kPose3 to kPose3    E's translation, and qx, qy, qz of its quaternion with qw >= 0
  //   kPose2 to kPoint2   A^-1 B - Z
  //
  // The edge costs half of error' * information * error.
  struct Edge {
    int32_t from = 0, to = 0;              // Positions in `vertices`.
    std::array<double, 7> measurement{};   // Laid out like the value of `to`.
    std::array<double, 21> information{};  // The upper triangle, row by row, without gaps.
    int64_t line = 0;
  };

  std::vector<Vertex> vertices;
  std::vector<Edge> edges;
};

}  // namespace piazzi
