#include "cli/job.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "piazzi/base/internal/file.h"
#include "piazzi/base/internal/guard.h"
#include "piazzi/base/internal/ranks.h"

namespace piazzi::cli {
namespace {

constexpr int kReportVersion = 1;

std::atomic<bool> interrupted = false;

void CatchFirstInterrupt() {
  struct sigaction action {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  // A reader of the table that leaves early, as `head` does, must not cost the result.
  std::signal(SIGPIPE, SIG_IGN);
}

// A resumed solve starts above 0.
Action PrintIteration(const Iteration& step, bool first) {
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
  return Action::kContinue;
}

bool IsSameFile(const std::string& a, const std::string& b) {
  std::error_code error;
  const auto resolve = [&](const std::string& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  };
  return resolve(a) == resolve(b) && !error && !std::filesystem::is_other(a, error);
}

void CheckReportPath(const Settings& settings) {
  const std::string& path = settings.report;
  if (IsSameFile(path, settings.input) || IsSameFile(path, settings.output)) {
    throw Failure(InvalidInput(path + ": the report would replace the input or the output"));
  }
  internal::CheckWritable(path);
}

}  // namespace

Job::Job(const Settings& settings) : settings_(settings), context_(settings.context) {
  if (!settings.report.empty()) CheckReportPath(settings);
  if (const std::string& path = settings.options.checkpoint.path;
      !path.empty() && (IsSameFile(path, settings.output) || IsSameFile(path, settings.report))) {
    throw Failure(InvalidInput(path + ": the checkpoint would replace the output or the report"));
  }
  for (const char* suffix : {".html", ".htm"}) {
    if (absl::EndsWithIgnoreCase(settings.report, suffix)) page_.emplace().title = settings.input;
  }
  context_.StartThreads();
  if (settings.options.device == Device::kGpu) {
    if (const Result<GpuInfo> gpu = context_.OpenGpu(); !gpu.ok()) {
      throw Failure({gpu.status().code(), "--device gpu: " + gpu.status().message()});
    }
  }
  report_.Set("/format_version", kReportVersion);
  report_.Set("/piazzi_version", PIAZZI_VERSION);
  report_.Set("/input", settings.input);
  report_.SetArray("/warnings");
  clock_ = {};
}

report::Page* Job::page() {
  return page_ && internal::Ranks(context_).size() == 1 ? &*page_ : nullptr;
}

void Job::Begin(const std::string& description) {
  read_seconds_ = clock_.seconds();
  CatchFirstInterrupt();
  if (page_) page_->subtitle = description;
  if (!settings_.quiet) absl::PrintF("%s: %s\n", settings_.input, description);
}

Options Job::options() const {
  Options options = settings_.options;
  options.interrupt = &interrupted;
  if (settings_.quiet) return options;
  options.callback = [first = true](const Iteration& step) mutable {
    return PrintIteration(step, std::exchange(first, false) || step.index == 0);
  };
  return options;
}

void Job::Note(std::string label, std::string text) {
  notes_.emplace_back(std::move(label), std::move(text));
}

void Job::Warn(const std::string& text) {
  if (!internal::Ranks(context_).first()) return;
  std::fflush(stdout);
  absl::FPrintF(stderr, "warning: %s\n", text);
  report_.Set("/warnings/-", text);
  if (page_) page_->warnings.push_back(text);
}

void Job::Finish(const Summary& summary) {
  if (!settings_.quiet) PrintSummary(summary);
  for (const std::string& warning : context_.warnings()) Warn(warning);
  for (const std::string& warning : summary.warnings) Warn(warning);
  if (page_) return WritePage(summary);
  if (!settings_.report.empty()) WriteReport(summary);
}

void Job::WritePage(const Summary& summary) {
  page_->facts.insert(page_->facts.begin(), notes_.begin(), notes_.end());
  if (summary.ranks > 1) {
    page_->facts.emplace_back("Ranks",
                              absl::StrCat(summary.ranks, "; none has all of the problem to draw"));
  }
  if (!settings_.output.empty()) page_->facts.emplace_back("Output", settings_.output);
  internal::OutputFile file(settings_.report);
  file.Write(ToHtml(*page_, summary));
  file.Commit();
}

void Job::PrintSummary(const Summary& summary) const {
  const auto print = [](const std::string& label, const std::string& text) {
    absl::PrintF("%-10s %s\n", label, text);
  };
  const Plan& plan = summary.plan;
  const bool on_gpu = plan.device == Device::kGpu;
  absl::PrintF("\n");
  print("Result", absl::StrCat(Name(summary.termination), ": ", summary.message));
  print("Cost", absl::StrFormat("%.8e -> %.8e", summary.initial_cost, summary.final_cost));
  for (const auto& [label, text] : notes_) print(label, text);
  print("Plan",
        absl::StrFormat("%s, %s, %s precision",
                        on_gpu ? absl::StrCat("GPU with ", Name(plan.evaluate), " evaluation")
                               : absl::StrCat("CPU with ", context_.threads(), " threads"),
                        Name(plan.linear_solver), Name(plan.precision)));
  print("", plan.reason);
  print("Seconds",
        absl::StrFormat("%.4f: set-up %.4f, linearize %.4f, linear solver %.4f, steps %.4f",
                        summary.total_seconds, summary.setup_seconds, summary.linearize_seconds,
                        summary.linear_solver_seconds, summary.step_seconds));
  print("", absl::StrFormat("not counted: reading %.4f, starting threads%s %.4f", read_seconds_,
                            on_gpu ? " and the GPU" : "", context_.start_up_seconds()));
  print("Memory",
        absl::StrCat(
            FormatBytes(summary.peak_host_bytes), " of working arrays",
            on_gpu ? ", and " + FormatBytes(summary.peak_device_bytes) + " on the GPU" : ""));
  if (const Traffic& traffic = summary.traffic; summary.ranks > 1) {
    print("Ranks", absl::StrFormat("%d; the first reduced %s and sent %s over %s, in %.4f seconds",
                                   summary.ranks, FormatBytes(traffic.reduced_bytes),
                                   FormatBytes(traffic.sent_bytes),
                                   traffic.nccl_calls > 0 ? "NCCL" : "MPI", traffic.seconds));
  }
  print("Output", settings_.output.empty() ? "none; --output saves the result" : settings_.output);
}

void Job::WriteReport(const Summary& summary) {
  report_.Set("/initial_cost", summary.initial_cost);
  report_.Set("/final_cost", summary.final_cost);
  report_.Set("/termination", Name(summary.termination));
  report_.Set("/message", summary.message);
  report_.Set("/plan/device", Name(summary.plan.device));
  report_.Set("/plan/evaluate", Name(summary.plan.evaluate));
  report_.Set("/plan/linear_solver", Name(summary.plan.linear_solver));
  report_.Set("/plan/precision", Name(summary.plan.precision));
  report_.Set("/plan/reason", summary.plan.reason);
  report_.Set("/threads", context_.threads());
  report_.Set("/variables", summary.variables);
  report_.Set("/parameters", summary.parameters);
  report_.Set("/residuals", summary.residuals);
  report_.Set("/residual_rows", summary.residual_rows);
  report_.Set("/total_seconds", summary.total_seconds);
  report_.Set("/setup_seconds", summary.setup_seconds);
  report_.Set("/linearize_seconds", summary.linearize_seconds);
  report_.Set("/linear_solver_seconds", summary.linear_solver_seconds);
  report_.Set("/step_seconds", summary.step_seconds);
  report_.Set("/read_seconds", read_seconds_);
  report_.Set("/context_seconds", context_.start_up_seconds());
  report_.Set("/peak_device_bytes", summary.peak_device_bytes);
  report_.Set("/peak_host_bytes", summary.peak_host_bytes);
  report_.Set("/ranks", summary.ranks);
  report_.Set("/traffic/all_reduces", summary.traffic.all_reduces);
  report_.Set("/traffic/reduced_bytes", summary.traffic.reduced_bytes);
  report_.Set("/traffic/exchanges", summary.traffic.exchanges);
  report_.Set("/traffic/sent_bytes", summary.traffic.sent_bytes);
  report_.Set("/traffic/nccl_calls", summary.traffic.nccl_calls);
  report_.Set("/traffic/seconds", summary.traffic.seconds);
  report_.Set("/first_iteration", summary.iterations.empty() ? 0 : summary.iterations[0].index);
  report_.SetArray("/iterations");
  for (size_t i = 0; i < summary.iterations.size(); ++i) {
    const Iteration& step = summary.iterations[i];
    const std::string at = absl::StrCat("/iterations/", i);
    report_.Set(at + "/cost", step.cost);
    report_.Set(at + "/seconds", step.seconds);
    report_.Set(at + "/accepted", step.accepted);
    report_.Set(at + "/linear_iterations", step.linear_iterations);
    report_.Set(at + "/gradient_norm", step.gradient_norm);
    report_.Set(at + "/step_norm", step.step_norm);
    report_.Set(at + "/gain", step.gain);
    report_.Set(at + "/radius", step.radius);
  }
  internal::OutputFile file(settings_.report);
  file.Write(report_.ToJson());
  file.Commit();
}

std::string FormatBytes(int64_t bytes) {
  auto size = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGT";
  for (; size >= 1024 && prefix[1] != '\0'; ++prefix) size /= 1024;
  return absl::StrFormat("%.1f %ciB", size, *prefix);
}

}  // namespace piazzi::cli
