#include "cli/report.h"

#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>

namespace piazzi::cli {

void Report::SetSummary(const Summary& summary) {
  Set("/initial_cost", summary.initial_cost);
  Set("/final_cost", summary.final_cost);
  Set("/termination", Name(summary.termination));
  Set("/message", summary.message);
  Set("/plan/device", Name(summary.plan.device));
  Set("/plan/evaluate", Name(summary.plan.evaluate));
  Set("/plan/linear_solver", Name(summary.plan.linear_solver));
  Set("/plan/precision", Name(summary.plan.precision));
  Set("/plan/reason", summary.plan.reason);
  Set("/variables", summary.variables);
  Set("/parameters", summary.parameters);
  Set("/residuals", summary.residuals);
  Set("/residual_rows", summary.residual_rows);
  Set("/total_seconds", summary.total_seconds);
  Set("/setup_seconds", summary.setup_seconds);
  Set("/linearize_seconds", summary.linearize_seconds);
  Set("/linear_solver_seconds", summary.linear_solver_seconds);
  Set("/step_seconds", summary.step_seconds);
  Set("/peak_device_bytes", summary.peak_device_bytes);
  Set("/peak_host_bytes", summary.peak_host_bytes);
  Set("/ranks", summary.ranks);
  Set("/traffic/all_reduces", summary.traffic.all_reduces);
  Set("/traffic/reduced_bytes", summary.traffic.reduced_bytes);
  Set("/traffic/exchanges", summary.traffic.exchanges);
  Set("/traffic/sent_bytes", summary.traffic.sent_bytes);
  Set("/traffic/nccl_calls", summary.traffic.nccl_calls);
  Set("/traffic/seconds", summary.traffic.seconds);
  Set("/first_iteration", summary.iterations.empty() ? 0 : summary.iterations[0].index);
  SetArray("/iterations");
  for (size_t i = 0; i < summary.iterations.size(); ++i) {
    const Iteration& step = summary.iterations[i];
    const std::string at = absl::StrCat("/iterations/", i);
    Set(at + "/cost", step.cost);
    Set(at + "/seconds", step.seconds);
    Set(at + "/accepted", step.accepted);
    Set(at + "/linear_iterations", step.linear_iterations);
    Set(at + "/gradient_norm", step.gradient_norm);
    Set(at + "/step_norm", step.step_norm);
    Set(at + "/gain", step.gain);
    Set(at + "/radius", step.radius);
  }
}

std::string Report::ToJson() const {
  using Json = nlohmann::ordered_json;
  const auto to_json = [](const auto& value) -> Json {
    if constexpr (std::is_same_v<decltype(value), const EmptyArray&>) {
      return Json::array();
    } else {
      return value;
    }
  };
  Json document = Json::object();
  for (const auto& [pointer, value] : fields_) {
    document[Json::json_pointer(pointer)] = std::visit(to_json, value);
  }
  // File names need not be UTF-8.
  return document.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace piazzi::cli
