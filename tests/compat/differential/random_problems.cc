// Seeded random problems, with manifolds, losses, constants, bounds and removal.
#include <ceres/ceres.h>
#include <ceres/rotation.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "record.h"

namespace {

// Row i is a_i'x + sin(a_i'x) / 4 - b_i, over all the values x of its blocks.
class Wave final : public ceres::CostFunction {
 public:
  Wave(int rows, const std::vector<int>& sizes, Numbers matrix)
      : matrix_(std::move(matrix)), offsets_(rows) {
    set_num_residuals(rows);
    *mutable_parameter_block_sizes() = sizes;
  }

  void VanishNear(double const* const* point, const Numbers& noise) {
    Numbers values(noise.size());
    Evaluate(point, values.data(), nullptr);
    for (size_t row = 0; row < noise.size(); ++row) offsets_[row] = values[row] + noise[row];
  }

  bool Evaluate(double const* const* blocks, double* residuals, double** jacobians) const override {
    const std::vector<int32_t>& sizes = parameter_block_sizes();
    const double* entry = matrix_.data();
    for (int row = 0; row < num_residuals(); ++row) {
      const double* first = entry;
      double sum = 0;
      for (size_t block = 0; block < sizes.size(); ++block) {
        for (int k = 0; k < sizes[block]; ++k) sum += *entry++ * blocks[block][k];
      }
      residuals[row] = sum + std::sin(sum) / 4 - offsets_[row];
      for (size_t block = 0; jacobians != nullptr && block < sizes.size();
           first += sizes[block++]) {
        for (int k = 0; jacobians[block] != nullptr && k < sizes[block]; ++k) {
          jacobians[block][row * sizes[block] + k] = (1 + std::cos(sum) / 4) * first[k];
        }
      }
    }
    return true;
  }

 private:
  Numbers matrix_, offsets_;
};

// A point in the frame of a pose, whose position and quaternion always come together.
struct Sighting {
  template <typename T>
  bool operator()(const T* position, const T* quaternion, const T* point, T* residuals) const {
    ceres::QuaternionRotatePoint(quaternion, point, residuals);
    for (int k = 0; k < 3; ++k) residuals[k] += position[k] - seen[k];
    return true;
  }
  Numbers seen;
};

class RandomProblem {
 public:
  explicit RandomProblem(int seed)
      : name_(std::to_string(seed)),
        random_(seed),
        bounded_(seed % 4 == 3),
        problem_(Options(seed)) {
    for (int count = 2 + random_.Below(10); count > 0; --count) AddLooseBlock();
    for (int count = 3 * static_cast<int>(blocks_.size()); count > 0; --count) AddLink();
    if (seed % 3 == 0) AddScene(2 + random_.Below(4), 10 + random_.Below(seed % 9 == 0 ? 300 : 30));
    if (seed % 5 < 2) Remove();
    for (Block& block : blocks_) {
      if (block.present && &block != &blocks_[0] && random_.OneIn(8)) {
        problem_.SetParameterBlockConstant(block.values);
      } else if (block.present && block.flat && bounded_) {
        Bound(block);
      }
    }
  }

  void RecordEvaluation() {
    ceres::Problem::EvaluateOptions options;
    if (!removed_) RecordEvaluation("all", options);
    for (const Block& block : blocks_) {
      if (block.present)
        options.parameter_blocks.insert(options.parameter_blocks.begin(), block.values);
    }
    options.parameter_blocks.erase(options.parameter_blocks.begin());
    options.residual_blocks.assign(anchors_.rbegin(), anchors_.rend());
    options.residual_blocks.insert(options.residual_blocks.end(), links_.begin(), links_.end());
    options.apply_loss_function = random_.OneIn(2);
    options.num_threads = 2;
    RecordEvaluation("listed", options);
  }

  void RecordCovariance() {
    std::vector<const double*> chosen;
    int ambient = 0, tangent = 0;
    for (const Block& block : blocks_) {
      if (!block.present ||
          (!chosen.empty() && random_.Below(static_cast<int>(blocks_.size())) > 4))
        continue;
      chosen.push_back(block.values);
      ambient += problem_.ParameterBlockSize(block.values);
      tangent += problem_.ParameterBlockTangentSize(block.values);
    }
    ceres::Covariance::Options options;
    options.apply_loss_function = !random_.OneIn(4);
    if (blocks_.size() < 20 && random_.OneIn(2)) {
      options.algorithm_type = ceres::DENSE_SVD;
      options.null_space_rank = random_.Below(3) - 1;
    }
    ceres::Covariance covariance(options);
    Numbers matrix(ambient * ambient), in_tangents(tangent * tangent);
    const bool ok = covariance.Compute(chosen, &problem_) &&
                    covariance.GetCovarianceMatrix(chosen, matrix.data()) &&
                    covariance.GetCovarianceMatrixInTangentSpace(chosen, in_tangents.data());
    Record("covariance/ambient/" + name_, ok ? matrix : Numbers{NAN});
    Record("covariance/tangent/" + name_, in_tangents);
  }

  void RecordSolve() {
    ceres::Solver::Options options;
    options.linear_solver_type = ceres::LinearSolverType(random_.Below(ceres::CGNR + 1));
    if (options.linear_solver_type == ceres::DENSE_QR && blocks_.size() > 50)
      options.linear_solver_type = ceres::DENSE_SCHUR;
    if (options.linear_solver_type < ceres::ITERATIVE_SCHUR && random_.OneIn(3)) {
      options.trust_region_strategy_type = ceres::DOGLEG;
    }
    options.num_threads = 1 + random_.Below(2);
    options.function_tolerance = options.parameter_tolerance = 1e-13;
    options.max_num_iterations = 500;
    options.logging_type = ceres::SILENT;
    ceres::Solver::Summary summary;
    ceres::Solve(options, &problem_, &summary);

    double cost = NAN;
    problem_.Evaluate({}, &cost, nullptr, nullptr, nullptr);
    Record((bounded_ ? "bounded/final_cost/" : "solve/final_cost/") + name_,
           {summary.final_cost, cost});
    Record("solve/initial_cost/" + name_, {summary.initial_cost, summary.fixed_cost});
    const std::vector<int> counts{summary.IsSolutionUsable(),
                                  summary.is_constrained,
                                  Violations(),
                                  summary.num_parameter_blocks,
                                  summary.num_parameters,
                                  summary.num_effective_parameters,
                                  summary.num_residual_blocks,
                                  summary.num_residuals,
                                  summary.num_parameter_blocks_reduced,
                                  summary.num_parameters_reduced,
                                  summary.num_effective_parameters_reduced,
                                  summary.num_residual_blocks_reduced,
                                  summary.num_residuals_reduced};
    Record("solve/counts/" + name_, Numbers(counts.begin(), counts.end()));
    if (!bounded_)
      Record("solution/values/" + name_, Numbers(memory_.begin(), memory_.begin() + used_));
  }

 private:
  struct Block {
    double* values;
    Numbers truth;
    bool flat, present;
  };

  static ceres::Problem::Options Options(int seed) {
    ceres::Problem::Options options;
    options.enable_fast_removal = seed % 2 == 0;
    return options;
  }

  ceres::LossFunction* DrawLoss() {
    if (shared_loss_ != nullptr && random_.OneIn(4)) return shared_loss_;
    return random_.OneIn(2) ? nullptr : shared_loss_ = MakeLoss(random_.Below(kLossKinds), 0.3);
  }

  // It starts a short step from the truth.
  int AddBlock(const Numbers& truth, ceres::Manifold* manifold) {
    const auto size = static_cast<int>(truth.size());
    double* values = &memory_[std::exchange(used_, used_ + size)];
    const Numbers step = random_.Draw(size, 0.1);
    for (int k = 0; k < size; ++k) values[k] = truth[k] + step[k];
    if (manifold != nullptr) manifold->Plus(truth.data(), step.data(), values);
    problem_.AddParameterBlock(values, size, manifold);
    blocks_.push_back({values, truth, manifold == nullptr, true});
    return static_cast<int>(blocks_.size()) - 1;
  }

  ceres::ResidualBlockId AddWave(const std::vector<int>& members, int rows,
                                 ceres::LossFunction* loss) {
    std::vector<int> sizes;
    std::vector<double*> values, truths;
    int columns = 0;
    for (const int member : members) {
      sizes.push_back(static_cast<int>(blocks_[member].truth.size()));
      values.push_back(blocks_[member].values);
      truths.push_back(blocks_[member].truth.data());
      columns += sizes.back();
    }
    auto* wave = new Wave(rows, sizes, random_.Draw(rows * columns));
    wave->VanishNear(truths.data(), random_.Draw(rows, 0.1));
    return problem_.AddResidualBlock(wave, loss, values);
  }

  void AddLooseBlock() {
    const int kind = random_.Below(2 * kManifoldKinds);
    // A line's origin may slide along it, which would make the minimum depend on the path.
    constexpr int kLine = 6;
    const int block = kind < kManifoldKinds && kind != kLine
                          ? AddBlock(DrawPoint(kind, random_), MakeManifold(kind))
                          : AddBlock(random_.Draw(1 + kind % 4), nullptr);
    anchors_.push_back(AddWave({block}, 12, nullptr));
  }

  void AddLink() {
    std::vector<int> members;
    for (int count = 1 + random_.Below(4); count > 0; --count) {
      const int member = random_.Below(static_cast<int>(blocks_.size()));
      if (std::count(members.begin(), members.end(), member) == 0) members.push_back(member);
    }
    const int rows = 1 + random_.Below(4);
    links_.push_back(AddWave(members, rows, DrawLoss()));
  }

  void AddScene(int pose_count, int point_count) {
    constexpr int kQuaternion = 2;
    std::vector<int> poses;
    for (int pose = 0; pose < pose_count; ++pose) {
      poses.push_back(AddBlock(random_.Draw(3), nullptr));
      AddBlock(DrawPoint(kQuaternion, random_), MakeManifold(kQuaternion));
      AddWave({poses.back(), poses.back() + 1}, 12, nullptr);
    }
    for (int count = 0; count < point_count; ++count) {
      const Block& point = blocks_[AddBlock(random_.Draw(3), nullptr)];
      for (const int pose : poses) {
        if (pose != poses[0] && random_.OneIn(3)) continue;
        Numbers seen(3);
        Sighting{random_.Draw(3, 0.1)}(blocks_[pose].truth.data(), blocks_[pose + 1].truth.data(),
                                       point.truth.data(), seen.data());
        problem_.AddResidualBlock(
            new ceres::AutoDiffCostFunction<Sighting, 3, 3, 4, 3>(new Sighting{seen}),
            pose == poses[0] ? nullptr : DrawLoss(), blocks_[pose].values, blocks_[pose + 1].values,
            point.values);
      }
    }
  }

  void Remove() {
    removed_ = true;
    for (int count = 0; count < 3; ++count) {
      problem_.RemoveResidualBlock(links_[count]);
    }
    problem_.RemoveParameterBlock(blocks_[1].values);
    blocks_[1].present = false;
    std::vector<ceres::ResidualBlockId> left;
    problem_.GetResidualBlocks(&left);
    const auto gone = [&](auto id) { return std::count(left.begin(), left.end(), id) == 0; };
    for (auto* ids : {&anchors_, &links_})
      ids->erase(std::remove_if(ids->begin(), ids->end(), gone), ids->end());
    shared_loss_ = nullptr;
    anchors_.push_back(AddWave({0}, 2, DrawLoss()));
  }

  // Some of these lie between the start and the truth.
  void Bound(const Block& block) {
    for (int k = 0; k < static_cast<int>(block.truth.size()); ++k) {
      if (random_.OneIn(2))
        problem_.SetParameterLowerBound(block.values, k, block.values[k] - 0.03);
      if (random_.OneIn(2))
        problem_.SetParameterUpperBound(block.values, k, block.values[k] + 0.03);
    }
  }

  int Violations() const {
    int count = 0;
    for (const Block& block : blocks_) {
      for (int k = 0; block.present && k < static_cast<int>(block.truth.size()); ++k) {
        count += block.values[k] < problem_.GetParameterLowerBound(block.values, k) ||
                 block.values[k] > problem_.GetParameterUpperBound(block.values, k);
      }
    }
    return count;
  }

  void RecordEvaluation(const std::string& which, const ceres::Problem::EvaluateOptions& options) {
    double cost = NAN;
    Numbers residuals, gradient;
    ceres::CRSMatrix jacobian;
    problem_.Evaluate(options, &cost, &residuals, &gradient, &jacobian);
    const std::string name = "/" + name_ + "." + which;
    Record("evaluate/cost" + name, {cost});
    Record("evaluate/residuals" + name, residuals);
    Record("evaluate/gradient" + name, gradient);
    Record("evaluate/jacobian" + name, jacobian.values);
    Record("evaluate/shape" + name, {1.0 * jacobian.num_rows, 1.0 * jacobian.num_cols});
    Record("evaluate/rows" + name, Numbers(jacobian.rows.begin(), jacobian.rows.end()));
    Record("evaluate/columns" + name, Numbers(jacobian.cols.begin(), jacobian.cols.end()));
  }

  std::string name_;
  Random random_;
  bool bounded_, removed_ = false;
  Numbers memory_ = Numbers(2000);  // One array, since Ceres orders some things by address.
  int used_ = 0;
  std::vector<Block> blocks_;
  std::vector<ceres::ResidualBlockId> anchors_, links_;
  ceres::LossFunction* shared_loss_ = nullptr;
  ceres::Problem problem_;
};

}  // namespace

int main(int argc, char** argv) {
  RecordParts();
  for (int seed = 0; seed < (argc > 1 ? std::stoi(argv[1]) : 0); ++seed) {
    RandomProblem problem(seed);
    problem.RecordEvaluation();
    problem.RecordCovariance();
    problem.RecordSolve();
  }
}
