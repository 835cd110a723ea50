#include "problems/tomography/preprocessing/artefacts.h"

#include "base/collectives.h"
#include "problems/tomography/distributed/scan_partition.h"
#include "problems/tomography/preprocessing/air.h"
#include "problems/tomography/preprocessing/centre.h"

namespace piazzi::internal {
namespace {

void LevelAir(const Ranks& ranks, ThreadPool& threads, tomography::Scan& partition) {
  const tomography::Geometry& geometry = partition.geometry;
  const Range own = OwnViews(ranks, partition);
  const int64_t pixels = geometry.pixels_per_view();
  std::vector<AirReading> readings(own.size());
  threads.For(own.size(), [&](int64_t v, int) {
    readings[v] = ReadAir(&partition.projections[v * pixels], geometry.rows, geometry.columns);
  });
  const std::vector<float> levels = AirLevels(AllGather<AirReading>(ranks, readings));
  if (levels.empty()) return;
  threads.For(own.size(), [&](int64_t v, int) {
    const float level = levels[own.begin + v];
    for (int64_t i = v * pixels; i < (v + 1) * pixels; ++i) partition.projections[i] -= level;
  });
}

// What lies on the axis is told from rings by its mirror image, so this needs a first guess of it.
void RemoveRingsAboutAxis(const Ranks& ranks, std::optional<int> width, Backend& host,
                          tomography::Scan& partition) {
  const tomography::Geometry given = partition.geometry;
  if (!partition.centre_known) {
    const auto centre = FindCentre(ranks, given, {partition.projections, &host});
    if (centre) SetCentreColumn(partition.geometry, centre->column);
  }
  RemoveRings(ranks, width, host, partition);
  partition.geometry = given;
}

void ApplyPolynomial(const std::vector<double>& terms, ThreadPool& threads,
                     tomography::Scan& partition) {
  const int64_t pixels = partition.geometry.pixels_per_view();
  threads.For(static_cast<int64_t>(partition.projections.size()) / pixels, [&](int64_t v, int) {
    for (int64_t i = v * pixels; i < (v + 1) * pixels; ++i) {
      double sum = 0;
      for (auto term = terms.rbegin(); term != terms.rend(); ++term) {
        sum = sum * partition.projections[i] + *term;
      }
      partition.projections[i] = static_cast<float>(sum);
    }
  });
}

}  // namespace

void RemoveArtefacts(const Ranks& ranks, const Corrections& corrections, Backend& host,
                     tomography::Scan& partition) {
  const std::vector<double>& hardening = corrections.beam_hardening;
  const bool level_given = corrections.air || (!hardening.empty() && hardening[0] != 0);
  if (corrections.find_air && !level_given) LevelAir(ranks, host.threads(), partition);
  if (corrections.ring_width != 0)
    RemoveRingsAboutAxis(ranks, corrections.ring_width, host, partition);
  if (!hardening.empty()) ApplyPolynomial(hardening, host.threads(), partition);
}

}  // namespace piazzi::internal
