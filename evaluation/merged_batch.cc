#include "evaluation/merged_batch.h"

#include <absl/container/fixed_array.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "evaluation/vectorized_batch.h"

namespace piazzi::internal {
namespace {

using Part = MergedBatch::Part;

KernelTraits OnHostOnly(KernelTraits traits) {
  traits.may_run_on_gpu = false;
  traits.shared_bytes = 0;
  return traits;
}

// The lanes of a chunk that belong to one part, packed into a chunk of their own.
class PartChunk {
 public:
  // With room for `more_rows` besides the chunk's.
  PartChunk(const ResidualChunk& whole, const KernelTraits& traits, int columns, int more_rows)
      : whole_(whole),
        data_rows_(traits.data_size),
        columns_(columns),
        output_rows_(traits.rows),
        jacobian_rows_(whole.jacobian != nullptr ? traits.rows * columns : 0),
        numbers_(size_t{kChunk} *
                 (more_rows + data_rows_ + columns + output_rows_ + jacobian_rows_)),
        own_(whole) {
    double* next = numbers_.data() + kChunk * more_rows;
    const auto take = [&](int64_t rows) { return std::exchange(next, next + rows * kChunk); };
    own_.positions = positions_;
    own_.data = data_ = take(data_rows_);
    own_.variables = variables_ = take(columns);
    own_.residuals = take(output_rows_);
    if (whole.jacobian != nullptr) own_.jacobian = take(jacobian_rows_);
  }

  // Calls body(part) for each part that the chunk has, after packing its lanes' inputs.
  template <typename Body>
  void ForParts(const std::vector<Part>& parts, const int32_t* part_of, const Body& body) {
    int32_t owners[kChunk];
    for (int lane = 0; lane < whole_.count; ++lane) owners[lane] = part_of[whole_.positions[lane]];
    for (int first = 0; first < whole_.count; ++first) {
      const int32_t owner = owners[first];
      if (owner < 0) continue;
      own_.count = 0;
      for (int lane = first; lane < whole_.count; ++lane) {
        if (owners[lane] != owner) continue;
        owners[lane] = -1;
        lanes_[own_.count++] = lane;
      }
      std::fill(lanes_ + own_.count, lanes_ + kChunk, first);
      for (int k = 0; k < kChunk; ++k) {
        positions_[k] = whole_.positions[lanes_[k]] - parts[owner].first;
      }
      Pack(data_rows_, whole_.data, data_);
      Pack(columns_, whole_.variables, variables_);
      body(parts[owner]);
    }
  }

  const ResidualChunk& own() const { return own_; }
  double* more() { return numbers_.data(); }

  // A functor reads whole vectors of lanes, which are at most half a chunk.
  void Pack(int64_t rows, const double* source, double* target) const {
    const int width = own_.count > kChunk / 2 ? kChunk : kChunk / 2;
    for (int64_t row = 0; row < rows * kChunk; row += kChunk) {
      for (int k = 0; k < width; ++k) target[row + k] = source[row + lanes_[k]];
    }
  }
  void Unpack(int64_t rows, const double* source, double* target) const {
    for (int k = 0; k < own_.count; ++k) {
      for (int64_t row = 0; row < rows * kChunk; row += kChunk) {
        target[row + lanes_[k]] = source[row + k];
      }
    }
  }
  void PackOutputs() const {
    Pack(output_rows_, whole_.residuals, own_.residuals);
    Pack(jacobian_rows_, whole_.jacobian, own_.jacobian);
  }
  void UnpackOutputs() const {
    Unpack(output_rows_, own_.residuals, whole_.residuals);
    Unpack(jacobian_rows_, own_.jacobian, whole_.jacobian);
  }

 private:
  static constexpr size_t kUsualNumbers = 2048;

  const ResidualChunk& whole_;
  int data_rows_, columns_, output_rows_, jacobian_rows_;
  absl::FixedArray<double, kUsualNumbers> numbers_;
  ResidualChunk own_;
  double *data_, *variables_;
  int lanes_[kChunk] = {};
  int32_t positions_[kChunk] = {};
};

// Hands each residual to the kernel of its part, or to that kernel's guess.
template <typename Base>
class PartKernels : public Base {
 public:
  PartKernels(const std::vector<Part>& parts, int columns, bool guess)
      : Base(OnHostOnly(KernelOf(parts[0], guess).traits())),
        parts_(parts),
        columns_(columns),
        is_guess_(guess) {
    for (size_t part = 0; part < parts.size(); ++part) {
      part_of_.insert(part_of_.end(), parts[part].batch.count, static_cast<int32_t>(part));
    }
    if (!guess && parts[0].batch.kernel->guess() != nullptr) {
      guess_ = std::make_unique<PartKernels<ResidualKernel>>(parts, columns, true);
    }
  }

  void Evaluate(const ResidualChunk& whole) const override {
    PartChunk chunk(whole, this->traits(), columns_, 0);
    chunk.ForParts(parts_, part_of_.data(), [&](const Part& part) {
      KernelOf(part, is_guess_).Evaluate(chunk.own());
      chunk.UnpackOutputs();
    });
  }

  // A loss may also reweight the outputs.
  void EvaluateLoss(const ResidualChunk& whole, const double* squared_norm, double* rho,
                    double* slope) const override {
    PartChunk chunk(whole, this->traits(), columns_, 3);
    double *own_norm = chunk.more(), *own_rho = own_norm + kChunk, *own_slope = own_rho + kChunk;
    chunk.ForParts(parts_, part_of_.data(), [&](const Part& part) {
      chunk.PackOutputs();
      chunk.Pack(1, squared_norm, own_norm);
      chunk.Pack(1, rho, own_rho);
      chunk.Pack(1, slope, own_slope);
      KernelOf(part, is_guess_).EvaluateLoss(chunk.own(), own_norm, own_rho, own_slope);
      chunk.UnpackOutputs();
      chunk.Unpack(1, own_rho, rho);
      chunk.Unpack(1, own_slope, slope);
    });
  }

  const ResidualKernel* guess() const override { return guess_.get(); }

 protected:
  const std::vector<Part>& parts_;

 private:
  static const ResidualKernel& KernelOf(const Part& part, bool guess) {
    return guess ? *part.batch.kernel->guess() : *part.batch.kernel;
  }

  int columns_;
  bool is_guess_;
  std::vector<int32_t> part_of_;  // For each position.
  std::unique_ptr<ResidualKernel> guess_;
};

class VectorizedParts final : public PartKernels<VectorizedBatch> {
 public:
  using PartKernels::PartKernels;

  void Load(int slot, const int32_t* index, const double* values) const override {
    for (const Part& part : parts_) BatchOf(part).Load(slot, index + part.first, values);
  }
  void Compute(bool derivatives) const override {
    for (const Part& part : parts_) BatchOf(part).Compute(derivatives);
  }
  void SetMinCurvature(double min_curvature) const override {
    for (const Part& part : parts_) BatchOf(part).SetMinCurvature(min_curvature);
  }
  void Forget() const override {
    for (const Part& part : parts_) BatchOf(part).Forget();
  }

 private:
  static const VectorizedBatch& BatchOf(const Part& part) {
    return static_cast<const VectorizedBatch&>(*part.batch.kernel);
  }
};

// Gives `whole` the parts' arrays of one setting, unless none has any. A part without gets `count`
// times what usual(its settings) gives.
template <typename T, typename Usual>
void Concatenate(const std::vector<Part>& parts, std::vector<T> ResidualSettings::*setting,
                 bool needed, const Usual& usual, ResidualSettings& whole) {
  std::vector<T>& target = whole.*setting;
  target.clear();
  const auto has_it = [&](const Part& part) { return !(part.batch.settings->*setting).empty(); };
  if (!needed && std::none_of(parts.begin(), parts.end(), has_it)) return;
  for (const Part& part : parts) {
    const std::vector<T>& own = part.batch.settings->*setting;
    target.insert(target.end(), own.begin(), own.end());
    if (!own.empty()) continue;
    const std::vector<T> each = usual(*part.batch.settings);
    for (int32_t k = 0; k < part.batch.count; ++k) {
      target.insert(target.end(), each.begin(), each.end());
    }
  }
}

bool HaveSameFunctor(const ProgramBatch& a, const ProgramBatch& b) {
  const void *first = a.kernel->shared(), *second = b.kernel->shared();
  return first != nullptr && second != nullptr &&
         std::memcmp(first, second, a.kernel->traits().shared_bytes) == 0;
}

}  // namespace

ProgramBatch MergedBatch::Merge(std::vector<ProgramBatch> parts, int columns) {
  const auto merged = std::make_shared<MergedBatch>();
  ProgramBatch whole;
  whole.kernel = parts[0].kernel;
  whole.set = parts[0].set;
  const bool same = std::all_of(parts.begin(), parts.end(), [&](const ProgramBatch& part) {
    return HaveSameFunctor(part, parts[0]);
  });
  merged->parts_.reserve(parts.size());
  for (ProgramBatch& part : parts) {
    const int32_t first = std::exchange(whole.count, whole.count + part.count);
    merged->parts_.push_back({std::move(part), first});
  }

  whole.slots.resize(whole.kernel->traits().slot_count);
  for (size_t index = 0; index < whole.slots.size(); ++index) {
    ProgramSlot& slot = whole.slots[index];
    slot.group = merged->parts_[0].batch.slots[index].group;
    slot.storage.resize(whole.count);
    slot.index = {slot.storage.data(), whole.count};
    for (const auto& [part, first] : merged->parts_) {
      part.slots[index].index.CopyTo({slot.storage.data() + first, part.count});
    }
  }
  const int64_t data_count = int64_t{whole.count} * whole.kernel->traits().data_size;
  merged->data_.resize(data_count);
  merged->Reload();
  whole.data = {merged->data_.data(), data_count};
  whole.settings = &merged->settings_;

  if (VectorizedBatch::Of(*whole.kernel) != nullptr) {
    merged->kernel_ = std::make_unique<VectorizedParts>(merged->parts_, columns, false);
  } else if (!same) {
    merged->kernel_ = std::make_unique<PartKernels<ResidualKernel>>(merged->parts_, columns, false);
  }
  if (merged->kernel_) whole.kernel = merged->kernel_.get();
  whole.merged = merged;
  return whole;
}

void MergedBatch::Reload() {
  double* next = data_.data();
  for (const Part& part : parts_) {
    part.batch.data.CopyTo({next, part.batch.data.size()});
    next += part.batch.data.size();
  }
  ReloadSettings();
}

void MergedBatch::ReloadSettings() {
  const Loss loss = parts_[0].batch.settings->loss;
  const bool varies = std::any_of(parts_.begin(), parts_.end(), [&](const Part& part) {
    const Loss& own = part.batch.settings->loss;
    return own.kind != loss.kind || own.scale != loss.scale;
  });
  const size_t rows = parts_[0].batch.rows();
  std::vector<double> identity(rows * rows);
  for (size_t row = 0; row < rows; ++row) identity[row * (rows + 1)] = 1;
  Concatenate(
      parts_, &ResidualSettings::losses, varies,
      [](const ResidualSettings& own) { return std::vector{own.loss}; }, settings_);
  Concatenate(
      parts_, &ResidualSettings::weights, false,
      [](const ResidualSettings&) { return std::vector{1.0}; }, settings_);
  Concatenate(
      parts_, &ResidualSettings::information, false,
      [&](const ResidualSettings&) { return identity; }, settings_);
  settings_.loss = settings_.losses.empty() ? loss : Loss{};
}

std::string MergedBatch::Describe(int32_t position) const {
  const Part& part = *std::prev(std::partition_point(
      parts_.begin(), parts_.end(), [&](const Part& each) { return each.first <= position; }));
  return part.batch.Describe(position - part.first);
}

}  // namespace piazzi::internal
