#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/guard.h"
#include "piazzi/problems/tomography/operators.h"
#include "report/imaging/pictures.h"
#include "report/imaging/stacks.h"

namespace piazzi::report {
namespace {

// Slices across one axis, with the later of the other two pointing up.
Stack Slices(const tomography::Grid& grid, Span<const float> volume, int across,
             const Window& window) {
  constexpr int kLongestSide = 640, kBytes = 1 << 20, kMaxSlices = 33;
  const int right = across == 0 ? 1 : 0, up = across == 2 ? 1 : 2;
  const int64_t steps[] = {1, grid.size[0], int64_t{grid.size[0]} * grid.size[1]};
  const int width = grid.size[right], height = grid.size[up], depth = grid.size[across];
  const int bin = (std::max(width, height) + kLongestSide - 1) / kLongestSide;
  // An odd number, so that the middle one is among them.
  const int room = (kBytes / ((width / bin + 1) * (height / bin + 1)) - 1) | 1;
  const int count = std::min({depth, room, kMaxSlices});
  Stack stack;
  stack.caption = absl::StrFormat("%c to the right, %c up;", "xyz"[right], "xyz"[up]);
  stack.aspect = std::clamp(width * grid.voxel[right] / (height * grid.voxel[up]), 0.05, 20.0);
  for (int k = 0; k < count; ++k) {
    const int slice = (2 * k + 1) * depth / (2 * count);
    const float* corner = volume.data() + slice * steps[across] + (height - 1) * steps[up];
    AddPicture({corner, width, height, 1, steps[right], -steps[up]}, bin, window, stack);
    stack.labels.push_back(absl::StrFormat("%c = %d of %d", "xyz"[across], slice, depth));
  }
  return stack;
}

}  // namespace

void AddReconstruction(const tomography::Geometry& geometry, Span<const float> projections,
                       Span<const float> weights, Span<const float> volume, Device device,
                       Context& context, Page& page) {
  const tomography::Grid& grid = geometry.grid;
  internal::ThrowIfError(Check(geometry));
  if (volume.size() != grid.count() ||
      (!projections.empty() && projections.size() != geometry.pixel_count()) ||
      (!weights.empty() && weights.size() != projections.size())) {
    throw Failure(InvalidInput("the volume or the projections do not fit the geometry"));
  }
  const Window window = Window::Of(volume);
  page.stacks_title = "Slices";
  page.stacks_note = window.Describe();
  for (const int across : {2, 1, 0}) {
    // A single slice has no side views.
    const bool line = grid.size[(across + 1) % 3] == 1 || grid.size[(across + 2) % 3] == 1;
    if (!line || (across == 0 && page.stacks.empty())) {
      page.stacks.push_back(Slices(grid, volume, across, window));
    }
  }

  if (projections.empty()) return;
  // A few views at a time, so that the report needs little memory of its own.
  constexpr int64_t kPixelsAtOnce = 1 << 25;
  const int64_t pixels = geometry.pixels_per_view(),
                batch = std::max<int64_t>(1, kPixelsAtOnce / pixels);
  Tally after;
  for (int64_t first = 0; first < projections.size(); first += batch * pixels) {
    std::vector<float> projected(std::min(batch * pixels, projections.size() - first));
    std::vector<int> views(projected.size() / pixels);
    std::iota(views.begin(), views.end(), static_cast<int>(first / pixels));
    internal::ThrowIfError(Project(geometry, volume, projected, {views, device}, context));
    for (int64_t i = first; i < first + static_cast<int64_t>(projected.size()); ++i) {
      if (weights.empty() || weights[i] > 0)
        after.Add(i, std::abs(projected[i - first] - projections[i]));
    }
  }
  page.measure = "misfit of a line integral";
  page.SetResiduals(kAfter, after, [&](int64_t i) {
    return absl::StrCat("view ", i / pixels, ", row ", i % pixels / geometry.columns, ", column ",
                        i % geometry.columns);
  });
}

}  // namespace piazzi::report
