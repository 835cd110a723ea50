#include "piazzi/problems/tomography/reconstruct.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "base/collectives.h"
#include "base/guard.h"
#include "problems/tomography/distributed/scan_partition.h"
#include "problems/tomography/names.h"
#include "problems/tomography/operators/borrowed_scan.h"
#include "problems/tomography/pipeline/pipeline.h"

namespace piazzi::tomography {
namespace {

using internal::Range;
using internal::Ranks;
using internal::ScanView;

Status CheckScan(const ScanView& scan, const Ranks& ranks) {
  PIAZZI_RETURN_IF_ERROR(Check(scan.geometry));
  const Geometry& geometry = scan.geometry;
  const Range own = OwnViews(ranks, scan);
  const bool weighted = ranks.Any(!scan.weights.empty());
  for (const auto* values : {&scan.projections, &scan.weights}) {
    const bool weights = values == &scan.weights;
    if (weights && !weighted) continue;
    const char* name = weights ? "weights" : "projections";
    const int64_t count = values->size();
    if (const int64_t total = ranks.Sum(count); total != geometry.pixel_count()) {
      return InvalidInput(absl::StrFormat(
          "the %s have %d values, but %d views of %d x %d pixels make %d", name, total,
          geometry.views.size(), geometry.rows, geometry.columns, geometry.pixel_count()));
    }
    if (count != own.size() * geometry.pixels_per_view()) {
      return InvalidInput(absl::StrFormat("this rank's %s are not those of whole views", name));
    }
    if (const int64_t i = FindBelow(*values, weights ? 0 : -FLT_MAX); i >= 0) {
      const float bad = values->Slice({i, i + 1}).ToVector()[0];
      return InvalidInput(absl::StrFormat("the %s hold %g at view %d, row %d, column %d", name, bad,
                                          own.begin + i / geometry.pixels_per_view(),
                                          i / geometry.columns % geometry.rows,
                                          i % geometry.columns));
    }
  }
  if (weighted && !ranks.Any(Sum(scan.weights) > 0)) {
    return InvalidInput("every pixel has weight 0");
  }
  return {};
}

}  // namespace

const char* Name(Method method) { return internal::NameOf(method); }

int IterationLimit(const ReconstructOptions& options) {
  constexpr int kDefaults[] = {100, 0, 20, 100, 5, 50, 10};
  if (options.method == Method::kFbp) return 0;
  return options.max_iterations.value_or(kDefaults[static_cast<int>(options.method)]);
}

Result<Reconstruction> Reconstruct(const Scan& scan, const ReconstructOptions& options,
                                   Context context) {
  Result<Reconstruction> result = internal::Guard([&] {
    internal::Backend* host = &context.host();
    return internal::Reconstruct(
        {scan.geometry, {scan.projections, host}, {scan.weights, host}, scan.centre_known}, options,
        context);
  });
  if (!result.ok()) return result;
  std::vector<std::string>& warnings = result->summary.warnings;
  warnings.insert(warnings.begin(), scan.warnings.begin(), scan.warnings.end());
  return result;
}

}  // namespace piazzi::tomography

namespace piazzi::internal {

Result<tomography::Reconstruction> Reconstruct(const ScanView& scan,
                                               const tomography::ReconstructOptions& options,
                                               Context& context, ArrayView<float> volume) {
  const Ranks ranks(context);
  return Together(ranks, [&]() -> Result<tomography::Reconstruction> {
    PIAZZI_RETURN_IF_ERROR(tomography::CheckScan(scan, ranks));
    ArrayInput input(scan);
    const std::unique_ptr<Backend> host = MakeHostBackend(context.host().threads());
    ArrayOutput output(volume, *host);
    tomography::Reconstruction result = RunPipeline(input, scan.geometry, scan.centre_known,
                                                    options, context, ranks, false, output);
    result.volume = output.Release();
    return result;
  });
}

}  // namespace piazzi::internal
