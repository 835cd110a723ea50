// Turns any block of a scanner's frames into line integrals and weights, with the corrections that
// need only one view at a time.
#pragma once

#include <list>
#include <mutex>

#include "base/array.h"
#include "math/pixel_corrections.h"
#include "problems/image_files/frame_rows.h"
#include "problems/tomography/io/scan_geometry.h"
#include "problems/tomography/io/scan_source.h"
#include "problems/tomography/preprocessing/frame_filters.h"

namespace piazzi::internal {

// Its rows count from the first that is kept. Results do not depend on how blocks are cut, except
// that Paganin's filter is cut off where it is negligible.
class Corrector {
 public:
  struct Fields;
  // What the files hold for a block.
  struct RawBlock {
    Range views, window;  // The latter in rows of the files.
    std::shared_ptr<const Fields> fields;
    std::shared_ptr<std::byte> values;
    bool counts = false;  // The values have 16 bits, and are no floats.
    std::vector<float> weights = {};
  };
  using Allocator = FunctionRef<std::shared_ptr<std::byte>(int64_t bytes)>;

  // Its own passes take about `batch_pixels` at a time.
  Corrector(ScanSource source, const Binning& binning, ThreadPool& threads, int64_t batch_pixels,
            std::vector<std::string>& warnings);

  bool intensities() const { return intensities_; }
  int columns() const { return source_.columns() / binning_.columns; }
  // Whether a few rows cost much less than all.
  bool reads_rows() const { return access_ != RowAccess::kWholeFrames && halo_ <= 1; }
  int64_t BatchViews(Range rows) const;

  // Frames that must be decoded whole are decoded once from now on, into a temporary file.
  void ExpectManyBlocks();
  // Adds to the line integral of air in each view, which is subtracted.
  void AddLevels(const std::vector<float>& levels);

  // Another thread may call this.
  RawBlock Fetch(Range views, Range rows, Allocator allocate) const;
  RawBlock Fetch(Range views, Range rows) const;
  // The arrays are [view][row][column], on `backend`. Unusable pixels get weight 0 and their
  // neighbours' values. It returns their number in each line.
  std::vector<int32_t> Correct(const RawBlock& raw, Range rows, Backend& backend, float* values,
                               float* weights) const;

 private:
  bool plain() const;
  Range Window(Range rows, int margin) const;
  RawBlock FetchWindow(Range views, Range window, bool counts, Allocator allocate) const;
  std::shared_ptr<const Fields> FieldsOf(Range window) const;
  std::vector<float> Mean(const Exposures& exposures, Range window) const;
  double Brightest() const;
  void ScheduleFlats();
  void MeasureAirBox(const std::array<int, 4>& box);
  // False if it has a gap at its first or last row.
  bool MakeFrame(const RawBlock& raw, int64_t view, Frame& frame) const;
  std::vector<int32_t> CorrectOnHost(const RawBlock& raw, Range rows, bool may_widen, float* values,
                                     float* weights) const;

  ScanSource source_;
  Binning binning_;
  ThreadPool& threads_;
  int64_t batch_pixels_;
  RowAccess access_;
  bool intensities_;
  float saturation_, white_ = 0;
  double phase_areas_[2] = {};       // In pixels, across and down.
  int halo_ = 0;                     // The rows beyond its own that a pixel depends on.
  std::vector<double> dead_levels_;  // For each flat field.
  std::vector<ViewExposure> exposures_;
  mutable std::mutex mutex_;
  mutable std::list<std::shared_ptr<const Fields>> recent_fields_;
};

}  // namespace piazzi::internal
