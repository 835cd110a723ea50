#include "cli/settings.h"

#include "solver/names.h"

namespace piazzi::cli {

Flag LossFlag(Loss& loss) {
  Flag kind = EnumFlag("--loss", loss.kind, "A robust loss, and the error at which it sets in [1]");
  const Flag scale = NumberFlag("", "", loss.scale, "", 1e-100, 1e100);
  kind.value_name = "NAME:SCALE";
  kind.set = [set_kind = kind.set, set_scale = scale.set](const std::string& text) {
    const size_t colon = text.find(':');
    PIAZZI_RETURN_IF_ERROR(set_kind(text.substr(0, colon)));
    return colon == std::string::npos ? Status() : set_scale(text.substr(colon + 1));
  };
  return kind;
}

std::vector<Flag> JobFlags(Settings& settings) {
  Options& options = settings.options;
  return {
      TextFlag("--report", "FILE", settings.report,
               "Write a report: .html to look at, or .json for programs"),
      SwitchFlag("-q,--quiet", settings.quiet, "Print only warnings and errors"),
      EnumFlag("--device", options.device, "Where to solve"),
      IntegerFlag("--threads", settings.context.threads, "CPU threads [all processors]", 1, 4096),
      SizeFlag("--memory-limit", settings.context.memory_limit,
               "Working memory on the device that solves, such as 512MiB"),
      IntegerFlag("--max-iterations", options.max_iterations, "Stop after this many steps"),
      NumberFlag("--time-limit", "SECONDS", options.time_limit_seconds,
                 "Stop then, with the best point so far", kPositive),
  };
}

std::vector<Flag> SolverFlags(Settings& settings) {
  Options& options = settings.options;
  std::vector<Flag> flags = {
      LossFlag(settings.loss),
      EnumFlag("--evaluate", options.evaluate, "Where residuals are computed when the GPU solves"),
      EnumFlag("--linear-solver", options.linear_solver, "How steps are found"),
      EnumFlag("--precision", options.precision,
               "Of Jacobians and factors; the answer is FP64 either way"),
      EnumFlag("--ordering", options.ordering, "Of sparse factors"),
      EnumFlag("--polish", options.polish, "Re-fit each point on its own after a step"),
      EnumFlag("--strategy", options.strategy, "The trust-region method"),
      NumberFlag("--initial-radius", "X", options.initial_radius,
                 "Of the trust region; 0 chooses it"),
      NumberFlag("--function-tolerance", "X", options.function_tolerance,
                 "Stop when a step changes the cost by less than this share"),
      NumberFlag("--gradient-tolerance", "X", options.gradient_tolerance,
                 "Stop when a step can remove less than this share of the residuals"),
      NumberFlag("--parameter-tolerance", "X", options.parameter_tolerance,
                 "Stop when a step is below this share of the distance travelled"),
      NumberFlag("--linear-tolerance", "X", options.linear_tolerance,
                 "CG stops when a step gains less than this share of the mean"),
      IntegerFlag("--max-linear-iterations", options.max_linear_iterations,
                  "CG steps in one iteration", 1),
  };
  for (Flag& flag : flags) flag.group = "Solver";
  return flags;
}

}  // namespace piazzi::cli
