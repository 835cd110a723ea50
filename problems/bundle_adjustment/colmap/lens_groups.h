// Cameras of one model, with their observations.
#pragma once

#include <vector>

#include "piazzi/base/internal/integer.h"
#include "piazzi/problems/bundle_adjustment/internal/lens.h"
#include "piazzi/solver/problem.h"
#include "problems/bundle_adjustment/colmap/constants.h"

namespace piazzi::internal::colmap {

bool IsRefined(Term term, const ColmapOptions& options);

struct GeometryVariables {
  // The constant poses are a copy of all. A batch that reads them has no derivatives by them.
  Variables<Geometry::kPoseSize> poses, constant_poses, mounts;
  Variables<3> points;
};

class LensGroup {
 public:
  // The groups of all cameras that have observations. They hold the observations of `points`, and
  // count points from the first of those. They borrow from the links. Points from `first_marked` on
  // are marked control points, whose observations get no loss.
  static std::vector<LensGroup> Gather(const ColmapModel& model, const Links& links,
                                       const Geometry& geometry, const Constants& constants,
                                       const ColmapOptions& options, Range points,
                                       int64_t first_marked);

  LensGroup(LensGroup&&) = default;

  // The problem borrows this group's arrays. Returns the lenses.
  VariableArray AddTo(Problem& problem, const GeometryVariables& geometry, const Loss& loss);
  void Store(const Links& links, std::vector<ColmapModel::Camera>& cameras) const;
  // A checkpoint of version 1 has the lenses in the order of their cameras, in other widths, and
  // with principal points measured from the corner. This converts the group's lenses at the end of
  // `saved` to those at the end of `state`, and shortens both. False if `saved` is too short.
  bool Migrate(const Links& links, Span<const double>& saved, Span<double>& state) const;

  int width() const { return width_; }
  // The camera of each lens, or -1 if the lens is constant.
  const std::vector<int32_t>& refined_cameras() const { return refined_cameras_; }
  // The place among its camera's parameters of a lens's k-th value, or -1 if that is not refined.
  int ParameterOf(size_t k) const {
    return (layout_.fixed >> layout_.terms[k] & 1) == 0 ? parameters_[k] : -1;
  }

 private:
  class Gatherer;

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
  struct Batch {
    Column<double> pixels;
    Column<int32_t> poses, mounts, lenses, points;
  };
  enum Role { kUsual, kOfConstantPoses, kMarks, kRoles };

  LensGroup(const LensLayout& model, bool on_rig, const ColmapOptions& options);

  // From which the k-th value of a camera's lens is measured.
  double OriginOf(const Links& links, int32_t camera, size_t k) const;

  template <typename Camera>
  VariableArray AddBatches(Problem& problem, const GeometryVariables& geometry, const Loss& loss);

  LensLayout layout_;
  bool on_rig_;
  bool mounted_;  // Whether the functor reads a mount.
  int width_ = 0;
  // For each term of the layout, its place among the camera's parameters. A fixed principal point
  // is no term, since the pixels are measured from it.
  std::vector<int> parameters_;

  // Where cameras and poses are one to one, a lens has the index of its pose, and the solver can
  // treat the two as one block.
  std::vector<int32_t> refined_cameras_;
  std::vector<double> values_;  // `width_` for each lens.
  Batch batches_[kRoles];
};

}  // namespace piazzi::internal::colmap
