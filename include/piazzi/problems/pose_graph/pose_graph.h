// A pose graph as plain data.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

namespace piazzi {

// Poses and landmarks, joined by measurements, with the errors that g2o defines.
struct PoseGraph {
  // What a vertex is, and how its value is laid out.
  enum class Kind {
    kPose2,   // x, y, angle
    kPoint2,  // x, y
    kPose3,   // x, y, z, qx, qy, qz, qw
    kPoint3,  // x, y, z
    kSim3,    // A similarity: as kPose3, with the vertex's `scale`. Only factors read it.
  };

  // A pose or a landmark.
  struct Vertex {
    int64_t id = 0;
    Kind kind = Kind::kPose2;
    std::array<double, 7> value{};  // Of which the kind uses the first few.
    bool has_value = true;          // If not, the solver places it from its edges.
    bool fixed = false;
    int64_t line = 0, fix_line = 0;  // Where a file defined it and fixed it, or 0.
    double scale = 1;                // Of a kSim3.
  };

  // The vertex `to`, as measured from the pose `from`. With A and B their values and Z the
  // measurement, the error is that of E = Z^-1 A^-1 B:
  //
  //   kPose2 to kPose2    E's translation, and its angle in [-pi, pi]
  //   kPose3 to kPose3    E's translation, and qx, qy, qz of its quaternion with qw >= 0
  //   A pose to a point   A^-1 B - Z
  //
  // The edge costs half of error' * information * error.
  struct Edge {
    int32_t from = 0, to = 0;              // Positions in `vertices`.
    std::array<double, 7> measurement{};   // Laid out like the value of `to`.
    std::array<double, 21> information{};  // The upper triangle, row by row, without gaps.
    int64_t line = 0;
    // For a point that a file gave as seen by a sensor, that sensor's position in `offsets`. It
    // serves only to write the file: the numbers above are in the frame of the pose.
    int32_t offset = -1;
  };

  // The pose of a sensor in the frame of the body that carries it.
  struct Offset {
    int64_t id = 0;
    Kind kind = Kind::kPose3;  // Or kPose2.
    std::array<double, 7> value{0, 0, 0, 0, 0, 0, 1};
    int64_t line = 0;
  };

  // Any other measurement. It too costs half of error' * information * error.
  struct Factor {
    // What is measured. A and B are the vertices, and P and Q their offsets.
    enum class Type {
      kPrior,     // Of a pose: an edge's error, of Z^-1 B Q. Only a pose in space has an offset.
      kPosition,  // Of a pose or a point: B's position - Z.
      // Between poses: an edge's error, of Z^-1 (A P)^-1 B Q. Between similarities:
      // Log(Z^-1 A^-1 B), where Z's eighth number is its scale. Between points: B - A - Z.
      kRelative,
      kBearing,       // From a kPose2 to a kPoint2: the angle of A^-1 B, less Z.
      kBearingRange,  // The same, and then its length less Z's second number.
    };

    Type type = Type::kPrior;
    int32_t from = -1, to = 0;  // Positions in `vertices`. The first two types have no `from`.
    std::vector<double> measurement = {};
    std::vector<double> information = {};      // The upper triangle, row by row.
    int32_t from_offset = -1, to_offset = -1;  // Positions in `offsets`, or -1 for none.
    int64_t line = 0;
  };

  std::vector<Vertex> vertices;
  std::vector<Edge> edges;
  std::vector<Factor> factors = {};
  std::vector<Offset> offsets = {};
  // By id, the four camera parameters that g2o's files have with a similarity. Nothing reads them.
  std::map<int64_t, std::array<double, 4>> intrinsics = {};
};

}  // namespace piazzi
