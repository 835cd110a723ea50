// The position priors of one solve: where they put the model, and which of them are wrong.
#pragma once

#include <string>
#include <vector>

#include "problems/bundle_adjustment/colmap/lens_groups.h"

namespace piazzi::internal::colmap {

class Priors {
 public:
  // Makes the options' priors Cartesian, and says so in `findings` and `warnings`. Throws if one is
  // not valid, or if none names an image that has observations.
  static void MakeCartesian(const ColmapModel& model, const Links& links, const Geometry& geometry,
                            ColmapOptions& options, ColmapFindings& findings,
                            std::vector<std::string>& warnings);

  // The options' priors are Cartesian. With `moves`, the geometry is moved onto them.
  Priors(const ColmapModel& model, const Links& links, const ColmapOptions& options,
         Geometry& geometry, bool moves, bool with_scale);

  bool empty() const { return poses_.empty(); }
  // The problem borrows this object's arrays.
  void AddTo(Problem& problem, const GeometryVariables& variables) const;
  // Only weak priors resist a similarity, so damped steps are slow to find the best. This does.
  void Settle(Geometry& geometry) const;
  double Cost(const Geometry& geometry) const;
  // Judges the priors by an adjusted model. True if that changes the problem.
  bool Review(const Geometry& geometry);
  void Report(const Geometry& geometry, ColmapFindings& findings,
              std::vector<std::string>& warnings) const;

  // The arrays of a batch of CentreError. A rejected prior has no weight.
  const std::vector<double>& data() const { return data_; }
  const std::vector<int32_t>& poses() const { return poses_; }
  const std::vector<int32_t>& mounts() const { return mounts_; }

 private:
  enum class Which { kAll, kWithFix, kAccepted };

  Priors(const ColmapModel& model, const Links& links, const ColmapOptions& options,
         const Geometry& geometry);

  bool IsRejected(size_t i) const { return data_[4 * i + 3] == 0; }
  std::vector<Match> Matches(const Geometry& geometry, Which which) const;

  const ColmapOptions& options_;
  std::vector<const PositionPrior*> given_;  // Those of images that have observations.
  std::vector<double> data_;
  std::vector<int32_t> poses_, mounts_;
  Loss loss_;
  bool moves_ = false, with_scale_ = false;
};

}  // namespace piazzi::internal::colmap
