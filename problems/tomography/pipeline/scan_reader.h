// A scan that stays in its files, and is read and corrected a block at a time.
#pragma once

#include <deque>

#include "piazzi/problems/tomography/scan_files.h"
#include "problems/tomography/pipeline/background.h"
#include "problems/tomography/pipeline/scan_input.h"
#include "problems/tomography/preprocessing/rings.h"
#include "problems/tomography/preprocessing/survey.h"

namespace piazzi::internal {

class ScanReader final : public ScanInput {
 public:
  // Surveys the scan, and settles its geometry. Each rank does that by itself.
  ScanReader(ScanSource source, const tomography::ReadScanOptions& options, Context context);

  Context& context() { return context_; }
  // Without pixels.
  const tomography::Scan& header() const { return header_; }
  // This rank's views.
  tomography::Scan ReadAll(const Ranks& ranks);
  // Counts the unusable pixels among those read since the last call, and warns of them.
  int64_t ReportLosses(const Ranks& ranks, std::vector<std::string>& warnings);

  bool has_all_views(const Ranks& /*ranks*/) const override { return true; }
  Range OwnViews(const Ranks& ranks, Range rows) override;
  std::optional<double> FindCentre(const Ranks& ranks,
                                   const tomography::Geometry& geometry) override;
  Span<const float> sinogram() const override { return survey_.sinogram; }
  void ExpectSlabs() override { corrector_->ExpectManyBlocks(); }
  void ExpectRows(Range rows) override;
  void Prefetch(Range views, Range rows, Backend& backend) override;
  ScanBlock Read(Range views, Range rows, Backend& backend, bool weighted) override;
  // Waits for what is still being fetched, and drops it.
  void Rest() {
    pending_.clear();
    finding_rings_ = {};
  }

 private:
  struct Pending {
    Range views, rows;
    std::future<Corrector::RawBlock> raw;
  };
  // Of a row, in the views before `next_view`.
  struct Losses {
    int64_t next_view = 0, views = 0, pixels = 0;
  };

  Range all_views() const { return {0, static_cast<int64_t>(header_.geometry.views.size())}; }
  // False if it could not find the axis.
  bool Examine(ScanSource& source, const tomography::ReadScanOptions& options, bool all_rows);
  void CleanSinogram(const ScanSource& source);
  // Each view by itself. `weights` may be null.
  void Correct(Range views, Range rows, Backend& backend, float* values, float* weights);
  // The same for all views on the host, without counting their losses.
  void Peek(Range rows, float* values) const;
  int64_t RingRowsAtOnce() const;
  void FindRings(Range rows);
  void Harden(Backend& backend, const PixelBlock& block) const;
  void ReadInto(Range views, Range rows, Backend& backend, float* values, float* weights);

  Context context_;
  std::unique_ptr<Backend> host_;
  std::function<void(int, int)> progress_;
  int64_t batch_pixels_;
  Binning binning_;
  int64_t row_pixels_ = 0;  // Of the files, behind a row of one view.
  bool weighted_ = false, views_divided_ = false;
  std::vector<double> hardening_;
  tomography::Scan header_;
  std::optional<Corrector> corrector_;
  Survey survey_;
  std::optional<RingRemover> rings_;
  std::vector<Losses> losses_;
  BufferPool buffers_;
  std::deque<Pending> pending_;
  Range last_rows_;  // That were read.
  std::future<void> finding_rings_;
};

}  // namespace piazzi::internal
