// The known positions of one solve, of cameras and of control points: where they put the model, and
// which of them are wrong.
#pragma once

#include <string>
#include <vector>

#include "problems/bundle_adjustment/colmap/lens_groups.h"

namespace piazzi::internal::colmap {

class Priors {
 public:
  // Makes the options' priors and control points Cartesian, and says so in `findings` and
  // `warnings`. Throws if one is not valid, or if no prior names an image that has observations.
  // Each control point has its point's id.
  static void MakeCartesian(const ColmapModel& model, const Links& links, const Geometry& geometry,
                            ColmapOptions& options, ColmapFindings& findings,
                            std::vector<std::string>& warnings);

  // The options' positions are Cartesian. With `moves`, the geometry is moved onto them.
  Priors(const ColmapModel& model, const Links& links, const ColmapOptions& options,
         Geometry& geometry, bool moves, bool with_scale);

  bool empty() const { return sets_[kCentres].empty() && sets_[kControl].empty(); }
  // Whether it has overruled the scale of rigs that are not refined.
  bool scales_rigs() const { return scales_rigs_; }
  // The problem borrows this object's arrays. It has these points, and may have the cameras'
  // priors.
  void AddTo(Problem& problem, const GeometryVariables& variables, Range points, bool cameras);
  // Only weak priors resist a similarity, so damped steps are slow to find the best. This does.
  void Settle(Geometry& geometry) const;
  double Cost(const Geometry& geometry) const;
  // Judges the priors by an adjusted model. True if that changes the problem.
  bool Review(const Geometry& geometry);
  void Report(const Geometry& geometry, ColmapFindings& findings,
              std::vector<std::string>& warnings) const;

  // The arrays of a batch of CentreError. A rejected prior has no weight.
  const std::vector<double>& data() const { return sets_[kCentres].data; }
  const std::vector<int32_t>& poses() const { return sets_[kCentres].variables; }
  const std::vector<int32_t>& mounts() const { return mounts_; }

 private:
  enum class Which { kAll, kWithFix, kAccepted };
  enum Kind { kCentres, kControl };

  // The two kinds have errors of different causes and sizes, so each is judged among its own.
  struct Set {
    bool empty() const { return names.empty(); }
    void Add(const std::string& name, const Match& match, int32_t variable);
    void SetRejected(size_t i, bool is_rejected);

    std::vector<const std::string*> names;
    std::vector<Match> matches;  // Without their centres.
    std::vector<bool> rejected;
    std::vector<double> data;
    std::vector<int32_t> variables;  // Poses or points.
    Loss loss;
  };

  Priors(const ColmapModel& model, const Links& links, const ColmapOptions& options,
         const Geometry& geometry);

  std::vector<Match> Matches(const Geometry& geometry, Kind kind, Which which) const;
  std::vector<Match> AllMatches(const Geometry& geometry, Which which) const;
  bool Reject(const Geometry& geometry, Kind kind, const Similarity& move);
  void ReportSet(const Geometry& geometry, Kind kind, std::vector<std::string>& rejected,
                 std::vector<std::string>& warnings) const;

  const ColmapOptions& options_;
  Set sets_[2];
  std::vector<int32_t> mounts_;
  std::vector<double> own_data_;  // Of the control points that are in the problem.
  std::vector<int32_t> own_points_;
  bool moves_ = false, with_scale_ = false, scales_rigs_ = false;
};

}  // namespace piazzi::internal::colmap
