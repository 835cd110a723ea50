// Cameras of one model, with their observations: each such group is one batch of residuals.
#pragma once

#include <vector>

#include "piazzi/base/internal/integer.h"
#include "piazzi/solver/problem.h"
#include "problems/bundle_adjustment/colmap/geometry.h"
#include "problems/bundle_adjustment/colmap/lens.h"

namespace piazzi::internal::colmap {

bool IsRefined(Term term, const ColmapOptions& options);

struct GeometryVariables {
  Variables<Geometry::kPoseSize> poses, mounts;
  Variables<3> points;
};

class LensGroup {
 public:
  // The groups of all cameras that have observations. They hold the observations of `points`, and
  // count points from the first of those. They borrow from the links.
  static std::vector<LensGroup> Gather(const ColmapModel& model, const Links& links,
                                       const Geometry& geometry, const ColmapOptions& options,
                                       Range points);

  LensGroup(LensGroup&&) = default;

  // The problem borrows this group's arrays.
  void AddTo(Problem& problem, const GeometryVariables& geometry, const Loss& loss);
  void Store(const Links& links, std::vector<ColmapModel::Camera>& cameras) const;

 private:
  class Gatherer;

  LensGroup(const LensLayout& model, bool mounted, const ColmapOptions& options);

  template <bool kMounted, int kWidth>
  Residuals AddBatch(Problem& problem, const GeometryVariables& geometry);
  bool IsRefined(size_t term) const { return (layout_.fixed >> layout_.terms[term] & 1) == 0; }

  LensLayout layout_;
  bool mounted_;  // Whether some image is away from the origin of its rig.
  int width_ = 0;
  // For each term of the layout, its place among the camera's parameters. A fixed principal point
  // is no term, since the pixels are measured from it.
  std::vector<int> parameters_;

  // For each lens, its camera, or -1 if it is padding. Where cameras and poses are one to one, a
  // lens has the index of its pose, and the solver can treat the two as one block.
  std::vector<int32_t> cameras_;
  std::vector<double> values_;  // `width_` for each lens.

  // An array of the observations, which is part of the links where that serves.
  template <typename T>
  struct Column {
    void Allocate(int64_t count) {
      storage.resize(count);
      values = {storage.data(), count};
    }
    Span<const T> values;
    UninitializedVector<T> storage;
  };
  Column<double> pixels_;
  Column<int32_t> poses_, mounts_, lenses_, points_;
};

}  // namespace piazzi::internal::colmap
