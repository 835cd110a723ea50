// What host and device evaluation have in common.
#pragma once

#include <vector>

#include "evaluation/jacobian.h"
#include "evaluation/state.h"
#include "kernels/sparse/evaluation_kernels.h"

namespace piazzi::internal {

// Where a linearisation adds J'r and diag(J'J), and writes the weighted residuals. Any may be null,
// the first two together.
struct LinearSums {
  double *gradient = nullptr, *diagonal = nullptr, *residuals = nullptr;
};

enum class TrackQuantity {
  kCost,       // One number for each track.
  kSums,       // TrackSumsSize() numbers.
  kGuessSums,  // The same for the Guess functors, over the batches that have one.
};

struct TrackRequest {
  TrackQuantity quantity = TrackQuantity::kCost;
  double min_curvature = 1;
  const uint8_t* busy = nullptr;  // If not null, the sums of tracks with a 0 here are undefined.
};

// A batch's functor, data and settings, where the caller keeps them.
BatchInput InputOf(const ProgramBatch& batch, Span<const SlotInput> slots);

// Evaluates some batches of a program, on one side. Sums are added, and are on that side.
class BatchEvaluator {
 public:
  virtual ~BatchEvaluator() = default;

  // Reads the caller's measurements and settings again.
  virtual void Reload() = 0;
  // Sets these two of each BatchInput, for the calls that follow.
  void Configure(double min_curvature, const uint8_t* busy_tracks);
  // Whether any of the batches has tracks, and whether one of those can only be evaluated whole.
  bool has_tracks() const { return has_tracks_; }
  bool has_vectorized_tracks() const { return has_vectorized_tracks_; }

  virtual double Cost(const State& x) = 0;
  // Fills the batches' cells of one page, and returns the cost of its residuals.
  virtual double Linearize(const State& x, const Jacobian& jacobian, int page,
                           const LinearSums& sums) = 0;
  virtual void SumTracks(const State& x, TrackQuantity quantity, double* sums) = 0;

 protected:
  struct Member {
    int index;  // In the program.
    const ProgramBatch* batch;
    const OrderedBatch* ordered;
    std::vector<SlotInput> slots;
    BatchInput input;
  };

  BatchEvaluator(Backend& host, Backend& side, const Program& program,
                 const std::vector<OrderedBatch>& ordered, const std::vector<int>& batches);

  // Points the slots at `x`.
  void Bind(const State& x, bool derivatives);
  // The input of the batch's Guess functor: no loss, but the same weights.
  static BatchInput GuessInput(const Member& member);

  Backend& side_;
  const Program& program_;
  std::vector<Member> members_;

 private:
  const uint8_t* Constants(int group);

  bool has_tracks_ = false, has_vectorized_tracks_ = false;
  PlusJacobians plus_jacobians_;
  std::vector<Array<uint8_t>> constants_;  // On a GPU.
  std::vector<Placed<const double>> downloads_;
};

}  // namespace piazzi::internal
