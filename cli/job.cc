#include "cli/job.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "base/files/file.h"
#include "base/ranks.h"
#include "base/workers.h"
#include "solver/planning/planner.h"

namespace piazzi::cli {
namespace {

constexpr int kReportVersion = 1;

std::atomic<bool> interrupted = false;

// Launchers and `timeout` may send SIGTERM more than once, so only a second Ctrl-C ends the
// process.
void CatchInterrupts() {
  struct sigaction action {};
  sigaction(SIGHUP, nullptr, &action);
  const bool under_nohup = action.sa_handler == SIG_IGN;
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
  if (!under_nohup) sigaction(SIGHUP, &action, nullptr);
  action.sa_flags |= SA_RESETHAND;
  sigaction(SIGINT, &action, nullptr);
  // Neither a reader of the table that leaves early, as `head` does, nor a log or a checkpoint that
  // grows beyond the limit on files, must cost the result.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

// A budget of 0 asks for no solve, and a negative one for as many iterations as the method takes.
bool EndedEarly(const Summary& summary, int budget) {
  if (summary.termination == Termination::kMaxIterations) return budget > 0;
  return summary.termination != Termination::kConverged;
}

}  // namespace

Job::Job(const Settings& settings, std::optional<internal::ProblemShape> likely)
    : settings_(settings), context_(settings.context) {
  outputs_.Add("the report", settings.report);
  outputs_.Add("the checkpoint", settings.options.checkpoint.path);
  outputs_.Spare("the input", settings.input);
  outputs_.Add("the output", settings.output);
  // The table would spoil a result that goes the same way.
  if (internal::DescriptorNamed(settings.output) == STDOUT_FILENO) settings_.quiet = true;
  if (!settings.report.empty()) internal::CheckWritable(settings.report);
  for (const char* suffix : {".html", ".htm"}) {
    if (absl::EndsWithIgnoreCase(settings.report, suffix)) page_.emplace().title = settings.input;
  }
  context_.StartThreads();
  if (likely && settings.context.communicator == nullptr) {
    likely->robust = settings.loss.kind != LossKind::kSquared;
    // The planner decides for itself later, and never asks whether the GPU is open.
    if (WantsGpu(*likely, internal::HardwareOf(context_), settings.options)) {
      const internal::ScopedSignalBlock block;
      opening_ = std::async(std::launch::async | std::launch::deferred, [this] { OpenGpu(); });
    }
  } else if (settings.options.device == Device::kGpu) {
    OpenGpu();
  }
  report_.Set("/format_version", kReportVersion);
  report_.Set("/piazzi_version", PIAZZI_VERSION);
  report_.Set("/input", settings.input);
  report_.SetArray("/warnings");
  clock_ = {};
}

void Job::OpenGpu() {
  const Result<GpuInfo> gpu = context_.OpenGpu();
  if (gpu.ok() || settings_.options.device != Device::kGpu) return;
  throw Failure({gpu.status().code(), "--device gpu: " + gpu.status().message()});
}

report::Page* Job::page() {
  return page_ && internal::Ranks(context_).size() == 1 ? &*page_ : nullptr;
}

void Job::Begin(const std::string& description) {
  read_seconds_ = clock_.seconds();
  if (opening_.valid()) opening_.get();
  CatchInterrupts();
  if (page_) page_->subtitle = description;
  if (!settings_.quiet) absl::PrintF("%s: %s\n", settings_.input, description);
}

Options Job::options() const {
  Options options = settings_.options;
  options.interrupt = &interrupted;
  if (settings_.quiet) return options;
  options.callback = [first = true](const Iteration& step) mutable {
    // A resumed solve starts above 0.
    PrintIteration(step, std::exchange(first, false) || step.index == 0);
    return Action::kContinue;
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

void Job::RetireCheckpoint() {
  const std::string& checkpoint = settings_.options.checkpoint.path;
  std::error_code ignored;
  if (internal::Ranks(context_).first() && !checkpoint.empty() &&
      std::filesystem::equivalent(settings_.input, settings_.output, ignored)) {
    std::filesystem::resize_file(checkpoint, 0, ignored);
  }
}

void Job::Finish(const Summary& summary) {
  if (!settings_.quiet) {
    const std::string& output = settings_.output;
    PrintSummary(summary, notes_, context_, read_seconds_);
    PrintNote("Output", output.empty() ? "none; --output saves the result" : output);
  } else if (EndedEarly(summary, settings_.options.max_iterations) &&
             internal::Ranks(context_).first()) {
    absl::FPrintF(stderr, "warning: not converged: %s\n", summary.message);
  }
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

void Job::WriteReport(const Summary& summary) {
  report_.Set("/threads", context_.threads());
  report_.Set("/read_seconds", read_seconds_);
  report_.Set("/context_seconds", context_.start_up_seconds());
  report_.SetSummary(summary);
  internal::OutputFile file(settings_.report);
  file.Write(report_.ToJson());
  file.Commit();
}

}  // namespace piazzi::cli
