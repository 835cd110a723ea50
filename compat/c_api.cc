#include "ceres/c_api.h"

#include <iostream>

#include "ceres/cost_function.h"
#include "ceres/loss_function.h"
#include "ceres/solver.h"

struct ceres_problem_s : ceres::Problem {};

namespace {

class CallbackCost final : public ceres::CostFunction {
 public:
  CallbackCost(ceres_cost_function_t function, void* data, int rows, const int* sizes, int blocks)
      : function_(function), data_(data) {
    if (function == nullptr || sizes == nullptr || blocks < 0)
      return;  // The problem will refuse it.
    set_num_residuals(rows);
    mutable_parameter_block_sizes()->assign(sizes, sizes + blocks);
  }

  bool Evaluate(double const* const* parameters, double* residuals,
                double** jacobians) const override {
    return function_(data_, const_cast<double**>(parameters), residuals, jacobians) != 0;
  }

 private:
  ceres_cost_function_t function_;
  void* data_;
};

class CallbackLoss final : public ceres::LossFunction {
 public:
  CallbackLoss(ceres_loss_function_t function, void* data) : function_(function), data_(data) {}
  void Evaluate(double s, double out[3]) const override { function_(data_, s, out); }

 private:
  ceres_loss_function_t function_;
  void* data_;
};

void* AsData(ceres::LossFunction* loss) { return loss; }

}  // namespace

void ceres_init() {}

void* ceres_create_huber_loss_function_data(double a) { return AsData(new ceres::HuberLoss(a)); }
void* ceres_create_softl1_loss_function_data(double a) {
  return AsData(new ceres::SoftLOneLoss(a));
}
void* ceres_create_cauchy_loss_function_data(double a) { return AsData(new ceres::CauchyLoss(a)); }
void* ceres_create_arctan_loss_function_data(double a) { return AsData(new ceres::ArctanLoss(a)); }
void* ceres_create_tolerant_loss_function_data(double a, double b) {
  return AsData(new ceres::TolerantLoss(a, b));
}

void ceres_free_stock_loss_function_data(void* data) {
  delete static_cast<ceres::LossFunction*>(data);
}

void ceres_stock_loss_function(void* user_data, double squared_norm, double out[3]) {
  static_cast<ceres::LossFunction*>(user_data)->Evaluate(squared_norm, out);
}

ceres_problem_t* ceres_create_problem() { return new ceres_problem_t; }

void ceres_free_problem(ceres_problem_t* problem) { delete problem; }

ceres_residual_block_id_t* ceres_problem_add_residual_block(
    ceres_problem_t* problem, ceres_cost_function_t cost_function, void* cost_function_data,
    ceres_loss_function_t loss_function, void* loss_function_data, int num_residuals,
    int num_parameter_blocks, int* parameter_block_sizes, double** parameters) {
  auto* cost = new CallbackCost(cost_function, cost_function_data, num_residuals,
                                parameter_block_sizes, num_parameter_blocks);
  auto* loss =
      loss_function != nullptr ? new CallbackLoss(loss_function, loss_function_data) : nullptr;
  return reinterpret_cast<ceres_residual_block_id_t*>(
      problem->AddResidualBlock(cost, loss, parameters, num_parameter_blocks));
}

void ceres_solve(ceres_problem_t* problem) {
  ceres::Solver::Options options;
  options.max_num_iterations = 100;
  options.linear_solver_type = ceres::DENSE_QR;
  options.minimizer_progress_to_stdout = true;
  ceres::Solver::Summary summary;
  ceres::Solve(options, problem, &summary);
  std::cout << summary.FullReport() << std::endl;
}
