// Times bundle adjustment on the benchmark scenes, with any settings, in one process.
//
//   bal_benchmark --scenes final-93,photos-1778 --settings device=gpu/device=gpu,evaluate=host
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <optional>

#include "base/guard.h"
#include "cli/settings.h"
#include "scenes.h"
#include "solve_as.h"

namespace piazzi {
namespace {

struct Request {
  benchmarks::SceneRequest scenes;
  std::string settings = "device=auto";
  int32_t repeats = 5;
  bool stop_at_target = false, trace = false;
};

struct Trial : cli::Settings {
  benchmarks::Camera camera = benchmarks::Camera::kBal;
};

struct Run {
  Summary summary;
  size_t hash = 0;  // Of the bits of the cameras and points.
  double seconds_to_target = INFINITY;
  int steps_to_target = 0, cg_to_target = 0, cg = 0;
};

// "device=gpu,evaluate=host" stands for the flags --device gpu --evaluate host of `piazzi solve`.
Trial ParseSettings(const std::string& text) {
  Trial settings;
  std::vector<cli::Flag> flags = cli::JobFlags(settings);
  for (const cli::Flag& flag : cli::SolverFlags(settings)) flags.push_back(flag);
  flags.push_back(cli::ChoiceFlag(
      "--camera", {"bal", "wide", "split"},
      [&](int k) { settings.camera = static_cast<decltype(settings.camera)>(k); }, ""));
  for (const absl::string_view item : absl::StrSplit(text, ',')) {
    const std::pair<std::string, std::string> pair = absl::StrSplit(item, '=');
    const auto flag = std::find_if(flags.begin(), flags.end(), [&](const cli::Flag& candidate) {
      return candidate.name == "--" + pair.first;
    });
    if (flag == flags.end()) throw Failure(InvalidInput("unknown setting " + pair.first));
    internal::ThrowIfError(flag->set(pair.second));
  }
  return settings;
}

size_t HashOf(const std::vector<double>& values) {
  const auto* bytes = reinterpret_cast<const char*>(values.data());
  return std::hash<std::string_view>()({bytes, values.size() * sizeof(double)});
}

// Leaves the scene as it was.
Result<Run> SolveOnce(BalScene& scene, double target, const Trial& settings,
                      const Context& context) {
  const std::vector<double> cameras = scene.cameras, points = scene.points;
  const Result<Summary> summary =
      benchmarks::SolveAs(settings.camera, scene, settings.options, context, settings.loss);
  const size_t hash = HashOf(scene.cameras) ^ HashOf(scene.points);
  scene.cameras = cameras;
  scene.points = points;
  if (!summary.ok()) return summary.status();
  Run run{*summary, hash};
  for (const Iteration& step : summary->iterations) {
    run.cg += step.linear_iterations;
    if (std::isfinite(run.seconds_to_target)) continue;
    run.steps_to_target = step.index;
    run.cg_to_target = run.cg;
    if (step.cost <= target) run.seconds_to_target = step.seconds;
  }
  return run;
}

void PrintHeader(const std::string& settings) {
  absl::PrintF("\n%s\n%-13s| %-28s| %-66s|\n", settings, "", "to the target, ms", "to the end, ms");
  absl::PrintF("%-13s|%8s %8s %4s %5s |%9s %8s %9s %8s %8s %4s %5s %8s | %12s %6s %6s %8s  plan\n",
               "scene", "first", "median", "LM", "CG", "total", "set-up", "linearize", "linear",
               "step", "LM", "CG", "excess", "final cost", "B/obs", "host", "hash");
}

void Measure(benchmarks::Scene& named, Trial settings, const Context& context,
             const Request& request) {
  if (request.stop_at_target) {
    settings.options.callback = [&](const Iteration& step) {
      return step.cost <= named.target ? Action::kStop : Action::kContinue;
    };
  }
  std::vector<Run> runs;
  for (int repeat = 0; repeat < request.repeats; ++repeat) {
    const Result<Run> run = SolveOnce(named.bal, named.target, settings, context);
    if (!run.ok()) {
      absl::PrintF("%-13s| %s\n", named.name, run.status().message());
      return;
    }
    runs.push_back(*run);
  }
  const double first = runs[0].seconds_to_target;
  const bool repeatable = std::all_of(runs.begin(), runs.end(),
                                      [&](const Run& run) { return run.hash == runs[0].hash; });
  std::sort(runs.begin(), runs.end(),
            [](const Run& a, const Run& b) { return a.seconds_to_target < b.seconds_to_target; });
  const Run& run = runs[(runs.size() - 1) / 2];
  const Summary& summary = run.summary;
  const auto per_observation = [&](int64_t bytes) { return bytes / named.bal.observation_count(); };
  absl::PrintF(
      "%-13s|%8.2f %8.2f %4d %5d |%9.2f %8.2f %9.2f %8.2f %8.2f %4d %5d %8.1e | %12.6e %6d %6d "
      "%08x  "
      "%s %s %s %s, %s%s\n",
      named.name, 1e3 * first, 1e3 * run.seconds_to_target, run.steps_to_target, run.cg_to_target,
      1e3 * summary.total_seconds, 1e3 * summary.setup_seconds, 1e3 * summary.linearize_seconds,
      1e3 * summary.linear_solver_seconds, 1e3 * summary.step_seconds,
      summary.iterations.size() - 1, run.cg, summary.final_cost / named.best_cost - 1,
      summary.final_cost, per_observation(summary.peak_device_bytes),
      per_observation(summary.peak_host_bytes), static_cast<uint32_t>(run.hash),
      Name(summary.plan.device), Name(summary.plan.evaluate), Name(summary.plan.linear_solver),
      Name(summary.plan.precision), Name(summary.termination),
      repeatable ? "" : ", DOES NOT REPEAT");
  if (!request.trace) return;
  for (const Iteration& step : summary.iterations) {
    absl::PrintF("%13d| %9.2f ms, cost %.6e, gain %.3f, radius %.1e, CG %d%s\n", step.index,
                 1e3 * step.seconds, step.cost, step.gain, step.radius, step.linear_iterations,
                 step.accepted ? "" : ", rejected");
  }
}

Status RunAll(const Request& request) {
  std::vector<std::pair<std::string, Trial>> all_settings;
  for (const absl::string_view text : absl::StrSplit(request.settings, '/')) {
    all_settings.emplace_back(text, ParseSettings(std::string(text)));
  }
  std::vector<benchmarks::Scene> scenes = request.scenes.Load();
  std::optional<Context> context;
  for (const auto& [text, settings] : all_settings) {
    if (!context || context->options().threads != settings.context.threads ||
        context->options().memory_limit != settings.context.memory_limit) {
      context.emplace(settings.context).StartThreads();
    }
    if (settings.options.device != Device::kCpu) static_cast<void>(context->OpenGpu());
    PrintHeader(text);
    for (benchmarks::Scene& scene : scenes) {
      Measure(scene, settings, *context, request);
      std::fflush(stdout);
    }
  }
  return {};
}

}  // namespace
}  // namespace piazzi

int main(int argc, char** argv) {
  namespace cli = piazzi::cli;
  piazzi::Request request;
  cli::Command command;
  command.name = "bal_benchmark";
  command.help =
      "Times solves to within 0.1% of the best cost (1% from a rough start), and to the end.\n"
      "B/obs and host are the peak working bytes per observation, on the GPU and on the host.";
  command.flags = {
      cli::TextFlag(
          "--settings", "FLAG=X,FLAG=Y/...", request.settings,
          "Sets of flags of `piazzi solve`, each of which is tried on every scene. "
          "camera=wide (10 values) or camera=split (6 and 3) takes a user's own residual"),
      cli::IntegerFlag("--repeats", request.repeats, "Solves of each scene", 1),
      cli::SwitchFlag("--stop-at-target", request.stop_at_target, "Do not run on to the end"),
      cli::SwitchFlag("--trace", request.trace, "Print the median run's iterations")};
  for (const cli::Flag& flag : request.scenes.Flags()) command.flags.push_back(flag);
  command.run = [&] { return piazzi::RunAll(request); };
  return cli::RunCommandLine(command, argc, argv);
}
