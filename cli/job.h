#pragma once

#include <future>
#include <optional>
#include <string>

#include "base/stopwatch.h"
#include "cli/console.h"
#include "cli/outputs.h"
#include "cli/report.h"
#include "cli/settings.h"
#include "piazzi/solver/summary.h"
#include "report/page.h"
#include "solver/planning/problem_shape.h"

namespace piazzi::cli {

// One run of a command that solves something: its context, what it prints, and its report.
//
//   Job job(settings);
//   auto scene = *Read(settings.input, job.context());  // A failed Result throws.
//   job.Begin("49 cameras, 7776 points");
//   const Summary summary = *Solve(scene, job.options(), job.context());
//   Write(scene, settings.output);
//   job.Note("RMS error", "7.31 -> 0.92 pixels");
//   job.Finish(summary);
class Job {
 public:
  // Throws if the report cannot be written, or if a GPU is asked for and there is none.
  // Given about the problem that reading will yield, it opens the GPU meanwhile, if the plan is
  // likely to want one. Begin() then waits for that, and throws in the constructor's place.
  explicit Job(const Settings& settings, std::optional<internal::ProblemShape> likely = {});

  const Settings& settings() const { return settings_; }
  Context& context() { return context_; }
  // The output may replace the input, but for the files that a command spares.
  Outputs& outputs() { return outputs_; }
  Report& report() { return report_; }
  // Where to draw the problem: null unless the report is HTML and this process has all of the
  // problem. The notes and the warnings get there by themselves.
  report::Page* page();

  // Says what has been read. From now on, the first Ctrl-C ends the solve and not the process.
  void Begin(const std::string& description);
  // The settings' options, with the live table and Ctrl-C.
  Options options() const;

  // A line of the summary.
  void Note(std::string label, std::string text);
  // For standard error, even under --quiet, and for the report.
  void Warn(const std::string& text);
  // After the output is written, if it is no longer the problem that the checkpoint is of. Where it
  // has replaced the input, this empties the checkpoint, so that --resume starts from the output.
  void RetireCheckpoint();
  // Prints the summary and writes the report.
  void Finish(const Summary& summary);

 private:
  void OpenGpu();
  void WriteReport(const Summary& summary);
  void WritePage(const Summary& summary);

  Settings settings_;
  Context context_;
  Outputs outputs_;
  Report report_;
  std::optional<report::Page> page_;
  Notes notes_;
  internal::Stopwatch clock_;
  double read_seconds_ = 0;
  std::future<void> opening_;  // The last member, so that the others outlive its thread.
};

}  // namespace piazzi::cli
