#include "cli/console.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

namespace piazzi::cli {

void PrintIteration(const Iteration& step, bool first) {
  if (first) {
    absl::PrintF("\n%5s %15s %10s %10s %9s %9s %6s %9s\n", "step", "cost", "gradient", "length",
                 "gain", "radius", "CG", "seconds");
    absl::PrintF("%5d %15.8e %10s %10s %9s %9.2e %6s %9.4f\n", step.index, step.cost, "", "", "",
                 step.radius, "", step.seconds);
  } else {
    absl::PrintF("%5d %15.8e %10.2e %10.2e %9.3g %9.2e %6d %9.4f%s\n", step.index, step.cost,
                 step.gradient_norm, step.step_norm, step.gain, step.radius, step.linear_iterations,
                 step.seconds, step.accepted ? "" : "  rejected");
  }
  std::fflush(stdout);
}

ProgressBar::ProgressBar() : terminal_(isatty(STDOUT_FILENO) != 0) {}

void ProgressBar::Show(int done, int total, const std::string& text) {
  constexpr int64_t kWidth = 30, kLines = 10;
  total = std::max(total, 1);
  const auto tenth = static_cast<int>(done * kLines / total);
  if (!terminal_ && tenth == std::exchange(tenth_, tenth)) return;
  const int64_t filled = std::min(done * kWidth / total, kWidth);
  absl::PrintF("[%s%s] %d/%d  %s%s", std::string(filled, '#'), std::string(kWidth - filled, ' '),
               done, total, text, terminal_ ? "\033[K\r" : "\n");
  std::fflush(stdout);
}

void ProgressBar::Clear() const {
  if (terminal_) absl::PrintF("\033[K");
}

void PrintNote(const std::string& label, const std::string& text) {
  absl::PrintF("%-10s %s\n", label, text);
}

void PrintSummary(const Summary& summary, const Notes& notes, const Context& context,
                  double read_seconds) {
  const Plan& plan = summary.plan;
  const bool on_gpu = plan.device == Device::kGpu;
  absl::PrintF("\n");
  PrintNote("Result", absl::StrCat(Name(summary.termination), ": ", summary.message));
  PrintNote("Cost", absl::StrFormat("%.8e -> %.8e", summary.initial_cost, summary.final_cost));
  for (const auto& [label, text] : notes) PrintNote(label, text);
  PrintNote("Plan",
            absl::StrFormat("%s, %s, %s precision",
                            plan.device == Device::kOpenCl ? "OpenCL"
                            : on_gpu ? absl::StrCat("GPU with ", Name(plan.evaluate), " evaluation")
                                     : absl::StrCat("CPU with ", context.threads(), " threads"),
                            Name(plan.linear_solver), Name(plan.precision)));
  PrintNote("", plan.reason);
  PrintNote("Seconds",
            absl::StrFormat("%.4f: set-up %.4f, linearize %.4f, linear solver %.4f, steps %.4f",
                            summary.total_seconds, summary.setup_seconds, summary.linearize_seconds,
                            summary.linear_solver_seconds, summary.step_seconds));
  PrintNote("", absl::StrFormat("not counted: reading %.4f, starting threads%s %.4f", read_seconds,
                                on_gpu ? " and the GPU" : "", context.start_up_seconds()));
  PrintNote("Memory",
            absl::StrCat(FormatBytes(summary.peak_host_bytes), " of working arrays",
                         plan.device != Device::kCpu
                             ? ", and " + FormatBytes(summary.peak_device_bytes) + " on the GPU"
                             : ""));
  if (const Traffic& traffic = summary.traffic; summary.ranks > 1) {
    PrintNote("Ranks",
              absl::StrFormat("%d; the first reduced %s and sent %s over %s, in %.4f seconds",
                              summary.ranks, FormatBytes(traffic.reduced_bytes),
                              FormatBytes(traffic.sent_bytes),
                              traffic.nccl_calls > 0 ? "NCCL" : "MPI", traffic.seconds));
  }
}

std::string FormatBytes(int64_t bytes) {
  auto size = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGT";
  for (; size >= 1024 && prefix[1] != '\0'; ++prefix) size /= 1024;
  return absl::StrFormat("%.1f %ciB", size, *prefix);
}

}  // namespace piazzi::cli
