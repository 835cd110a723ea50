#include "evaluation/traced/traced_jacobian.h"

#include <algorithm>
#include <numeric>

namespace piazzi::internal {
namespace {

template <typename T>
T AtTurn(const std::vector<T>& column, int32_t turn) {
  return column[std::min<size_t>(turn, column.size() - 1)];
}

}  // namespace

std::unique_ptr<TracedJacobian> TracedJacobian::Make(const Tape& tape) {
  // A loop works out at every turn what is the same for all, such as a sum over the whole curve.
  constexpr size_t kMaxWorkOverTape = 32, kFreeWork = 1 << 20;
  auto jacobian = std::make_unique<TracedJacobian>();
  size_t work = 0;
  for (RowGroup& group : GroupRows(tape, true)) {
    const Expressions& body = group.body;
    work += body.graph.size() * static_cast<size_t>(group.count);
    if (work > kFreeWork + kMaxWorkOverTape * tape.nodes.size()) return nullptr;
    Loop loop{ChunkProgram(body, {body.variables}, tape.table),
              group.count,
              body.variables,
              static_cast<int32_t>(body.values.size()),
              std::move(group.rows),
              {},
              {},
              {},
              {}};
    for (NodeIds& source : group.sources) {
      const bool parameter = tape.nodes[source[0]].op == Op::kInput;
      for (NodeId& id : source) id = tape.nodes[id].operands[0];
      if (parameter) {
        loop.parameters.push_back(std::move(source));
        continue;
      }
      std::vector<double>& numbers = loop.numbers.emplace_back(source.size());
      std::transform(source.begin(), source.end(), numbers.begin(),
                     [&](int32_t k) { return tape.constants[k]; });
    }
    for (size_t entry = 0; entry < body.jacobian.size(); ++entry) {
      if (body.jacobian[entry] != Graph::kZero) loop.filled.push_back(static_cast<int32_t>(entry));
    }
    jacobian->loops_.push_back(std::move(loop));
  }
  if (jacobian->loops_.empty()) return nullptr;
  jacobian->FindPattern(tape.values.size());
  return jacobian;
}

// Two inputs of a body may be the same parameter at some turn, and then share an entry.
void TracedJacobian::FindPattern(size_t rows) {
  const auto for_entries = [&](const auto& visit) {
    for (Loop& loop : loops_) {
      for (int32_t turn = 0; turn < loop.count; ++turn) {
        for (const int32_t entry : loop.filled) {
          visit(loop, loop.rows[entry / loop.variables * loop.count + turn],
                AtTurn(loop.parameters[entry % loop.variables], turn));
        }
      }
    }
  };
  std::vector<int64_t> ends(rows + 1);
  for_entries([&](Loop&, int32_t row, int32_t) { ++ends[row + 1]; });
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<int32_t> all(ends.back());
  for_entries([&](Loop&, int32_t row, int32_t column) { all[ends[row]++] = column; });
  starts_ = {0};
  for (size_t row = 0; row < rows; ++row) {
    const auto first = all.begin() + (row > 0 ? ends[row - 1] : 0), last = all.begin() + ends[row];
    std::sort(first, last);
    columns_.insert(columns_.end(), first, std::unique(first, last));
    starts_.push_back(static_cast<int64_t>(columns_.size()));
  }
  for_entries([&](Loop& loop, int32_t row, int32_t column) {
    const auto first = columns_.begin();
    loop.places.push_back(static_cast<int32_t>(
        std::lower_bound(first + starts_[row], first + starts_[row + 1], column) - first));
  });
}

void TracedJacobian::Evaluate(const double* x, double* values, double* entries) const {
  std::fill_n(entries, columns_.size(), 0.0);
  for (const Loop& loop : loops_) Run(loop, x, values, entries);
}

void TracedJacobian::Run(const Loop& loop, const double* x, double* values, double* entries) {
  const size_t inputs = loop.variables + loop.numbers.size(), outputs = loop.outputs;
  std::vector<double> scratch((inputs + outputs * (1 + loop.variables)) * kChunk + 1);
  double *const in = scratch.data(), *const out = in + inputs * kChunk,
                *const slopes = out + outputs * kChunk;
  const int32_t* place = loop.places.data();
  const bool wanted = true;
  for (int32_t first = 0; first < loop.count; first += kChunk) {
    const int count = std::min(kChunk, loop.count - first);
    double* target = in;
    for (const std::vector<int32_t>& column : loop.parameters) {
      for (int lane = 0; lane < kChunk; ++lane) *target++ = x[AtTurn(column, first + lane)];
    }
    for (const std::vector<double>& column : loop.numbers) {
      for (int lane = 0; lane < kChunk; ++lane) *target++ = AtTurn(column, first + lane);
    }
    loop.program.Evaluate(
        {count, nullptr, in + int64_t{loop.variables} * kChunk, in, out, slopes, &wanted});
    for (int lane = 0; lane < count; ++lane) {
      for (size_t k = 0; k < outputs; ++k)
        values[loop.rows[k * loop.count + first + lane]] = out[k * kChunk + lane];
      for (const int64_t entry : loop.filled) entries[*place++] += slopes[entry * kChunk + lane];
    }
  }
}

}  // namespace piazzi::internal
