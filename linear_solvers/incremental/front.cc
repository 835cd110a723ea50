#include "linear_solvers/incremental/front.h"

#include <algorithm>
#include <numeric>

namespace piazzi::internal {
namespace {

template <int kRows>
void AddRectangle(int rows, int columns, const double* __restrict source, int64_t source_stride,
                  double* __restrict target, int64_t stride) {
  for (int c = 0; c < columns; ++c, source += source_stride, target += stride) {
    for (int r = 0; r < (kRows > 0 ? kRows : rows); ++r) target[r] += source[r];
  }
}

}  // namespace

FrontKernels::FrontKernels(Backend& host)
    : panels_(host.kernels<PanelKernels<double>>()),
      substitution_(host.kernels<SubstitutionKernels<double>>()),
      block_substitution_(host.kernels<BlockSubstitutionKernels<double>>()) {}

void FrontKernels::SubtractSquare(const double* a, int a_stride, int depth, int rows, int columns,
                                  double* target, int stride) const {
  // The kernel finds both of its panels by their distance from one address.
  const auto address = [](const double* values) { return reinterpret_cast<intptr_t>(values); };
  Panel source{}, panel{};
  source.first_value = (address(a) - address(target)) / int64_t{sizeof(double)};
  source.width = depth;
  source.stride = a_stride;
  panel.stride = stride;
  for (int first = 0; first < columns; first += kWidestPanel) {
    panel.first_value = int64_t{first} * (stride + 1);
    const RowRun run{first, 0, rows - first};
    const PanelUpdate update{0, std::min(kWidestPanel, columns - first), {0, 1}};
    panels_.Update({1, &source, nullptr, nullptr, &update, &run}, panel, {0, run.length}, {0, 1},
                   target);
  }
}

void FrontKernels::Square(const double* a, int columns, Front& square) const {
  square.values.Zero();
  double* values = square.values.data();
  SubtractSquare(a, square.stride(), columns, square.stride(), square.order, values,
                 square.stride());
  for (int64_t i = 0; i < square.values.size(); ++i) values[i] = -values[i];
}

// What lies above a diagonal has no meaning, so a small square on it is added whole.
void FrontKernels::AddComplement(const Front& part, const std::vector<RowRun>& runs, Front& front) {
  constexpr int kColumnsAtOnce = 12;
  const int64_t source_stride = part.rest() + 1;
  for (auto run = runs.begin(); run != runs.end(); ++run) {
    const int length = std::min(run->length, part.rest() - run->source);
    for (int done = 0, columns = 0; done < length; done += columns) {
      const int column = run->target + done;
      const bool in_factor = column < front.width;
      columns =
          std::min({length - done, kColumnsAtOnce, in_factor ? front.width - column : length});
      const double* source = part.complement() + (run->source + done) * source_stride;
      double* target = front.Column(column);
      const int64_t stride = in_factor ? front.stride() : front.rest() + 1;
      for (auto rows = run; rows != runs.end(); ++rows) {
        if (rows->target < run->target) {  // The two are in the other order here.
          for (int r = 0; r < rows->length; ++r) {
            double* mirrored = front.Column(rows->target + r) + column;
            for (int c = 0; c < columns; ++c)
              mirrored[c] += source[c * source_stride + rows->source + r];
          }
          continue;
        }
        const int skipped = rows == run ? done : 0, count = rows->length - skipped;
        const double* from = source + rows->source + skipped;
        double* to = target + rows->target + skipped;
        switch (count) {
          case 1:
            AddRectangle<1>(count, columns, from, source_stride, to, stride);
            break;
          case 3:
            AddRectangle<3>(count, columns, from, source_stride, to, stride);
            break;
          case 6:
            AddRectangle<6>(count, columns, from, source_stride, to, stride);
            break;
          default:
            AddRectangle<0>(count, columns, from, source_stride, to, stride);
        }
      }
    }
  }
}

void FrontKernels::Eliminate(Front& front) const {
  const int stride = front.stride();
  for (int first = 0; first < front.width; first += kWidestPanel) {
    Panel panel{};
    panel.width = std::min(kWidestPanel, front.width - first);
    panel.height = stride - first;
    panel.stride = stride;
    double* columns = front.Column(first);
    panels_.Eliminate(panel, {0, panel.height}, 0, columns + first);
    const auto update = [&](int begin, int end, int target_stride) {
      if (begin == end) return;
      SubtractSquare(columns + begin, stride, panel.width, stride - begin, end - begin,
                     front.Column(begin) + begin, target_stride);
    };
    update(first + panel.width, front.width, stride);
    update(front.width, front.order, front.rest() + 1);
  }
}

PanelsView FrontKernels::ViewOf(const Front& front, Panel& panel) {
  if (rows_.size() < static_cast<size_t>(front.order)) {
    rows_.resize(size_t{2} * front.order);
    std::iota(rows_.begin(), rows_.end(), 0);
    scratch_.resize(rows_.size() + Backend::kSlack / sizeof(double));
  }
  panel.width = front.width;
  panel.height = front.order;
  panel.stride = front.stride();
  return {1, &panel, rows_.data(), nullptr, nullptr, nullptr};
}

void FrontKernels::SubstituteBack(const Front& front, double* x) {
  for (int64_t c = 0; c < front.width; ++c) x[c] = -front.values[c * front.stride() + front.order];
  Panel panel{};
  const PanelsView view = ViewOf(front, panel);
  substitution_.SolveUpper(view, front.values.data(), x, scratch_.data());
}

void FrontKernels::SubstituteForward(const Front& front, int count, double* x) {
  Panel panel{};
  const PanelsView view = ViewOf(front, panel);
  block_substitution_.SolveLower(view, panel, front.values.data(), count, x);
}

}  // namespace piazzi::internal
